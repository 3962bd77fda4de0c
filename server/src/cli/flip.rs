//! `fusebox engage`, `change` and `release`.

use clap::{ArgGroup, Args};
use fusebox_shared::{
    Name,
    api::{self, AtExpiry, ChangeOverride, Flip, ReleaseSwitch, Service},
    switch::Percent,
    text::Reason,
    time::{Lifetime, spoken},
};
use reqwest::Method;

use super::{Client, Failure, Outcome, output, wait::Wait};
use crate::http::Error;

#[derive(Args)]
struct Target {
    service: Name,
    switch: Name,
    #[command(flatten)]
    wait: Wait,
}

#[derive(Args)]
pub struct Engage {
    #[command(flatten)]
    target: Target,
    /// How long, such as 30m or 2h
    #[arg(long = "for", value_name = "DURATION")]
    lasts: Lifetime,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Reason,
    /// The share of traffic that a brownout degrades [default: 100]
    #[arg(long)]
    percent: Option<Percent>,
    /// What happens when the time is up [default: hold for a kill switch, release for a brownout]
    #[arg(long, value_name = "release|hold")]
    at_expiry: Option<AtExpiry>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true))]
pub struct Change {
    #[command(flatten)]
    target: Target,
    /// How long it runs, counted from now
    #[arg(long = "for", value_name = "DURATION", group = "what")]
    lasts: Option<Lifetime>,
    /// The share of traffic that a brownout degrades
    #[arg(long, group = "what")]
    percent: Option<Percent>,
    /// What happens when the time is up
    #[arg(long, value_name = "release|hold", group = "what")]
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
    #[command(flatten)]
    target: Target,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

impl Engage {
    pub async fn run(self, client: &Client) -> Outcome {
        let Self { target, lasts, reason, percent, at_expiry } = self;
        let body = api::Engage { percent, lasts, at_expiry, reason };
        target.show(client, client.write(Method::POST, &target.path(client, "engage"), &body).await?).await
    }
}

impl Change {
    pub async fn run(self, client: &Client) -> Outcome {
        let Self { target, lasts, percent, at_expiry, owner, reason } = self;
        let Service { switches, .. } = client.get(&client.in_service(&target.service, "")).await?;
        let Some(switch) = switches.iter().find(|switch| switch.name == target.switch) else {
            let known = switches.iter().map(|switch| switch.name.as_str());
            return Err(Failure::Refused(
                Error::unknown("switch", &target.switch, &target.service, known).problem,
            ));
        };
        let all = || switch.overrides.iter().map(|active| &active.held);
        let chosen: Vec<_> = all()
            .filter(|held| owner.as_ref().is_none_or(|owner| [&held.source.name, &held.id].contains(&owner)))
            .collect();
        let [held] = chosen[..] else {
            let owners = all()
                .map(|held| format!("{} ({})", held.source.name, held.id))
                .collect::<Vec<_>>()
                .join(", ");
            return Err(Failure::Failed(match owners.is_empty() {
                true => format!("{} is not engaged: use fusebox engage", switch.name),
                false => format!("{} has overrides from {owners}: choose one with --owner", switch.name),
            }));
        };
        let path = client.in_service(&target.service, &format!("/overrides/{}", held.id));
        let body = ChangeOverride { percent, lasts, at_expiry, reason, version: Some(held.version) };
        target.show(client, client.write(Method::PATCH, &path, &body).await?).await
    }
}

impl Release {
    pub async fn run(self, client: &Client) -> Outcome {
        let (target, body) = (self.target, ReleaseSwitch { reason: self.reason, seen: None });
        target.show(client, client.write(Method::POST, &target.path(client, "release"), &body).await?).await
    }
}

impl Target {
    fn path(&self, client: &Client, verb: &str) -> String {
        client.in_service(&self.service, &format!("/switches/{}/{verb}", self.switch))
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
        let Self { service, switch, .. } = self;
        output::line(&format!(
            "{service} / {switch} in {} is set to {}.",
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
