//! The commands that engage, change and release overrides.
//!
//! An override is set on a control, which is a switch, a dependency's breaker, a dependency's
//! retries or an inbound priority. The submodules define the commands for each kind of control.
//! They all take the flags in this module, and carry out their requests through [`ServiceControl`].

mod callers;
pub mod dependency;
pub mod priority;
pub mod release;
pub mod switch;

use clap::Args;
use fusebox_api::{self as api, AtExpiry, ChangeOverride, OverrideResult, ReleaseAll, Service};
use fusebox_shared::{
    Name,
    audience::Keys,
    control::{Control, ControlKind, OverrideKind},
    labels::Labels,
    switch::Percent,
    text::Reason,
    time::{Lifetime, humanize},
};
use reqwest::Method;

use super::audience::{WaiverFlags, WhereFlag};
use crate::{
    client::Client,
    failure::{Failure, Outcome},
    output,
    wait::Wait,
};

#[derive(Args)]
pub struct EngageFlags {
    /// How long the override lasts, such as 30m or 2h
    #[arg(long = "for", value_name = "DURATION")]
    lasts: Lifetime,
    /// The reason for the change, which is recorded in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Reason,
    /// Whether the override is released when its time is up, or held until someone releases it
    /// [default: hold for a kill switch, release for anything else]
    #[arg(long, value_name = "release|hold")]
    at_expiry: Option<AtExpiry>,
    #[command(flatten)]
    selector: WhereFlag,
    #[command(flatten)]
    waivers: WaiverFlags,
}

#[derive(Args)]
pub struct ChangeFlags {
    /// How long the override lasts from now, such as 30m or 2h
    #[arg(long = "for", value_name = "DURATION")]
    lasts: Option<Lifetime>,
    /// Whether the override is released when its time is up, or held until someone releases it
    #[arg(long, value_name = "release|hold")]
    at_expiry: Option<AtExpiry>,
    /// The owner or the id of the override to change. This is needed only if there are several
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    #[command(flatten)]
    selector: WhereFlag,
    /// The reason for the change, which is recorded in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

#[derive(Args)]
pub struct ReleaseFlags {
    #[command(flatten)]
    selector: WhereFlag,
    /// The reason for the change, which is recorded in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

impl EngageFlags {
    /// Returns a request for an override of all traffic on the chosen instances.
    fn request(&self) -> Outcome<api::Engage> {
        Ok(api::Engage {
            at_expiry: self.at_expiry,
            selector: self.selector.selector()?,
            force: self.waivers.force,
            break_glass: self.waivers.break_glass,
            ..api::Engage::new(self.lasts, self.reason.clone())
        })
    }
}

/// The control that a command acts on.
struct ServiceControl<'a> {
    client: &'a Client,
    service: &'a Name,
    control: Control,
    wait: &'a Wait,
}

impl ServiceControl<'_> {
    fn path(&self, rest: &str) -> String {
        self.client.service_path(self.service, rest)
    }

    async fn engage(&self, kind: OverrideKind, body: api::Engage) -> Outcome {
        let result = self
            .client
            .post(&self.path(&kind.route(&self.control.name)), &body)
            .await?;
        self.report(result).await
    }

    async fn change(&self, flags: &ChangeFlags, percent: Option<Percent>) -> Outcome {
        if percent.is_none() && flags.lasts.is_none() && flags.at_expiry.is_none() {
            return Err(Failure::Usage(
                "say what to change, such as --for 1h".into(),
            ));
        }
        let service: Service = self.client.get(&self.path("")).await?;
        self.require_known_name(&service)?;
        let chosen = self.choose_override(
            &service,
            flags.owner.as_deref(),
            &flags.selector.selector()?,
        )?;
        let body = ChangeOverride {
            percent,
            lasts: flags.lasts,
            at_expiry: flags.at_expiry,
            reason: flags.reason.clone(),
            version: Some(chosen.engaged.version),
        };
        let path = self.path(&format!("/overrides/{}", chosen.engaged.id));
        self.report(self.client.write(Method::PATCH, &path, &body).await?)
            .await
    }

    /// Releases every override on the control, or those within `--where` and `keys`.
    async fn release(&self, flags: &ReleaseFlags, keys: Keys) -> Outcome {
        let body = ReleaseAll {
            reason: flags.reason.clone(),
            seen: None,
            selector: flags.selector.selector()?,
            keys,
        };
        let result = self
            .client
            .post(&self.path(&self.control.route("release")), &body)
            .await?;
        self.report(result).await
    }

    /// Refuses a misspelt name, which would otherwise look like a control with no override.
    fn require_known_name(&self, service: &Service) -> Outcome {
        let (noun, known): (&str, Vec<&str>) = match self.control.lever {
            ControlKind::Switch => (
                "switch",
                service
                    .switches
                    .iter()
                    .map(|switch| switch.name.as_str())
                    .collect(),
            ),
            ControlKind::Breaker | ControlKind::Retries => (
                "dependency",
                service
                    .dependencies
                    .iter()
                    .chain(&service.routes)
                    .map(|dependency| dependency.name.as_str())
                    .collect(),
            ),
            ControlKind::Priority => return Ok(()),
        };
        if known.contains(&self.control.name.as_str()) {
            return Ok(());
        }
        Err(Failure::unknown_name(
            noun,
            &self.control.name,
            self.service,
            &known,
        ))
    }

    /// Finds the only override on the control, or the only one that `--owner` and `--where` name.
    fn choose_override<'s>(
        &self,
        service: &'s Service,
        owner: Option<&str>,
        selector: &Labels,
    ) -> Outcome<&'s api::ActiveOverride> {
        let control = &self.control;
        let mut owners = Vec::new();
        let mut matching = Vec::new();
        for active in service.overrides() {
            let engaged = &active.engaged;
            if !engaged.is_on(control) {
                continue;
            }
            owners.push(format!(
                "{}{} ({})",
                engaged.source.name, engaged.audience, engaged.id
            ));
            if owner.is_none_or(|owner| owner == engaged.source.name || owner == engaged.id)
                && selector.matches(&engaged.audience.selector)
            {
                matching.push(active);
            }
        }
        if let [only] = matching[..] {
            return Ok(only);
        }
        if owners.is_empty() {
            return Err(Failure::Failed(format!(
                "there is no override on {control} to change"
            )));
        }
        let owners = owners.join(", ");
        Err(Failure::Failed(format!(
            "the overrides on {control} are from {owners}: choose one with --owner"
        )))
    }

    /// Prints what the server did, and with `--wait` also whether the agents applied it.
    async fn report(&self, mut result: OverrideResult) -> Outcome {
        if !self.client.json {
            self.print_result(&result)?;
        }
        self.wait
            .refresh_receipts(self.client, &mut result.receipt)
            .await;
        if self.client.json {
            output::json(&result)?;
        } else if let Some(receipt) = &result.receipt {
            self.wait.print_receipt(receipt)?;
        } else {
            output::line("  It had no override, so nothing changed.")?;
        }
        self.wait.require_applied(&result.receipt)
    }

    fn print_result(&self, result: &OverrideResult) -> Outcome {
        let Self {
            client,
            service,
            control,
            ..
        } = self;
        output::line(&format!(
            "{service} / {control} in {} is set to {}{}.",
            client.environment,
            result.position,
            result.audience.with_keys_named()
        ))?;
        if let Some(engaged) = &result.engaged
            && let Some(receipt) = &result.receipt
        {
            if engaged.overdue {
                output::line(&format!("  It is {}.", engaged.time_left(receipt.saved_at)))?;
            } else {
                let duration = humanize(engaged.until.since(receipt.saved_at));
                output::line(&match engaged.at_expiry {
                    AtExpiry::Hold => format!(
                        "  It stays on until someone releases it, and is overdue in {duration}."
                    ),
                    AtExpiry::Release => format!("  It runs for {duration}, and is then released."),
                })?;
                if engaged.at_expiry == AtExpiry::Release && !engaged.kind.is_permissive() {
                    output::line(&format!("  {}", AtExpiry::PAGING_NOTE))?;
                }
            }
        }
        for released in &result.released {
            let owner = &released.source.name;
            output::line(&format!(
                "  Released {} by {owner}: {}",
                released.state(),
                released.reason
            ))?;
        }
        for warning in &result.warnings {
            output::note(&format!("  Warning: {warning}"));
        }
        Ok(())
    }
}
