//! `fusebox engage`, `change` and `release`, and what the other overrides' commands share with them.

pub mod dependency;
pub mod release;

use clap::Args;
use fusebox_api as api;
use fusebox_api::{AtExpiry, ChangeOverride, Flip, ReleaseAll, Service};
use fusebox_shared::{
    Name,
    lever::{Control, Lever, OverrideKind},
    switch::Percent,
    text::Reason,
    time::{Lifetime, spoken},
};
use reqwest::Method;

use crate::{Failure, Outcome, client::Client, output, refusal, wait::Wait};

#[derive(Args)]
pub struct OnSwitch<T: Args> {
    service: Name,
    switch: Name,
    #[command(flatten)]
    pub how: T,
    #[command(flatten)]
    wait: Wait,
}

#[derive(Args)]
pub struct WithShare<T: Args> {
    #[command(flatten)]
    pub rest: T,
    /// The share of traffic that a brownout degrades [default: 100 for engage, and unchanged for change]
    #[arg(long)]
    pub percent: Option<Percent>,
}

#[derive(Args)]
pub struct Terms {
    /// How long, such as 30m or 2h
    #[arg(long = "for", value_name = "DURATION")]
    lasts: Lifetime,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Reason,
    /// What happens when the time is up [default: hold for a kill switch, release for the rest]
    #[arg(long, value_name = "release|hold")]
    at_expiry: Option<AtExpiry>,
}

#[derive(Args)]
pub struct Amendment {
    /// How long it runs, counted from now
    #[arg(long = "for", value_name = "DURATION")]
    lasts: Option<Lifetime>,
    /// What happens when the time is up
    #[arg(long, value_name = "release|hold")]
    at_expiry: Option<AtExpiry>,
    /// The owner or the id of the override to change, if there are several
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

#[derive(Args)]
pub struct Release {
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<Reason>,
}

pub struct Target<'a> {
    pub service: &'a Name,
    pub control: Control,
    pub wait: &'a Wait,
}

impl<T: Args> OnSwitch<T> {
    pub fn target(&self) -> Target<'_> {
        Target { service: &self.service, control: Lever::Switch.on(&self.switch), wait: &self.wait }
    }
}

impl Target<'_> {
    /// Either kind of switch has the same route, and the policy decides which it is.
    pub async fn engage(
        &self,
        client: &Client,
        kind: OverrideKind,
        terms: &Terms,
        percent: Option<Percent>,
    ) -> Outcome {
        let body = api::Engage {
            percent,
            lasts: terms.lasts,
            at_expiry: terms.at_expiry,
            reason: terms.reason.clone(),
        };
        let path = client.in_service(self.service, &kind.route(&self.control.name));
        self.show(client, client.write(Method::POST, &path, &body).await?).await
    }

    pub async fn change(&self, client: &Client, amendment: &Amendment, percent: Option<Percent>) -> Outcome {
        let (Amendment { lasts, at_expiry, owner, reason }, control) = (amendment, &self.control);
        if (percent, *lasts, *at_expiry) == (None, None, None) {
            return Err(Failure::Usage("say what to change, such as --for 1h".into()));
        }
        let service: Service = client.get(&client.in_service(self.service, "")).await?;
        let (what, known): (_, Vec<_>) = match control.lever {
            Lever::Switch => ("switch", service.switches.iter().map(|it| it.name.as_str()).collect()),
            Lever::Breaker | Lever::Retries => {
                ("dependency", service.dependencies.iter().map(|it| it.name.as_str()).collect())
            }
            Lever::Priority => ("priority", vec![control.name.as_str()]),
        };
        if !known.contains(&control.name.as_str()) {
            return Err(Failure::Refused(refusal::unknown(what, &control.name, self.service, &known)));
        }
        let all = || service.overrides().map(|active| &active.held).filter(|held| held.is_on(control));
        let chosen: Vec<_> = all()
            .filter(|held| owner.as_ref().is_none_or(|owner| [&held.source.name, &held.id].contains(&owner)))
            .collect();
        let [held] = chosen[..] else {
            let owners = all()
                .map(|held| format!("{} ({})", held.source.name, held.id))
                .collect::<Vec<_>>()
                .join(", ");
            return Err(Failure::Failed(match owners.is_empty() {
                true => format!("there is no override on {control} to change"),
                false => format!("the overrides on {control} are from {owners}: choose one with --owner"),
            }));
        };
        let path = client.in_service(self.service, &format!("/overrides/{}", held.id));
        let body = ChangeOverride {
            percent,
            lasts: *lasts,
            at_expiry: *at_expiry,
            reason: reason.clone(),
            version: Some(held.version),
        };
        self.show(client, client.write(Method::PATCH, &path, &body).await?).await
    }

    pub async fn release(&self, client: &Client, release: &Release) -> Outcome {
        let body = ReleaseAll { reason: release.reason.clone(), seen: None };
        let path = client.in_service(self.service, &self.control.route("release"));
        self.show(client, client.write(Method::POST, &path, &body).await?).await
    }

    async fn show(&self, client: &Client, mut flip: Flip) -> Outcome {
        if !client.json {
            self.describe(client, &flip)?;
        }
        self.wait.follow(client, &mut flip.receipt).await;
        match &flip.receipt {
            _ if client.json => output::json(&flip)?,
            Some(receipt) => self.wait.describe(receipt)?,
            None => output::line("  It had no override, so nothing changed.")?,
        }
        self.wait.verdict(&flip.receipt)
    }

    fn describe(&self, client: &Client, flip: &Flip) -> Outcome {
        let Self { service, control, .. } = self;
        output::line(&format!(
            "{service} / {control} in {} is set to {}.",
            client.environment, flip.position
        ))?;
        if let Some((held, receipt)) = flip.engaged.as_ref().zip(flip.receipt.as_ref()) {
            let then = if held.at_expiry == AtExpiry::Hold { "held" } else { "released" };
            output::line(&match held.overdue {
                true => format!("  It is {}.", held.time_left(receipt.saved_at)),
                false => format!(
                    "  It runs for {}, and is then {then}.",
                    spoken(held.until.since(receipt.saved_at))
                ),
            })?;
            if held.at_expiry == AtExpiry::Release && !held.kind.is_permissive() && !held.overdue {
                output::line(&format!("  {}", AtExpiry::PAGING_NOTE))?;
            }
        }
        for held in &flip.released {
            output::line(&format!(
                "  Released {} by {}: {}",
                held.position(),
                held.source.name,
                held.reason
            ))?;
        }
        flip.warnings.iter().for_each(|warning| output::note(&format!("  Warning: {warning}")));
        Ok(())
    }
}
