//! `fusebox bulk` engages the brownouts of several services as one change, and releases that
//! change.

use clap::Subcommand;
use fusebox_api::{BulkReceipt, BulkStraggler, EngageBulk, Receipt, Why};
use fusebox_shared::{Name, switch::Percent, text::Reason, time::Lifetime};

use super::audience::{WaiverFlags, WhereFlag};
use crate::{
    client::Client,
    failure::Outcome,
    output,
    wait::{MAX_NAMED_STRAGGLERS, Wait, print_unnamed_stragglers},
};

#[derive(Subcommand)]
pub enum Command {
    /// Engage every brownout up to a tier in these services, as one change
    Engage {
        /// The names of the services
        #[arg(value_name = "SERVICE", required = true)]
        services: Vec<Name>,
        /// The highest tier of brownout to engage, from 1, which users notice least, to 3
        #[arg(long)]
        tier: u32,
        /// The percentage of traffic that each brownout degrades [default: 100]
        #[arg(long)]
        percent: Option<Percent>,
        /// How long the brownouts last, such as 30m or 2h
        #[arg(long = "for", value_name = "DURATION")]
        lasts: Lifetime,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Reason,
        #[command(flatten)]
        selector: WhereFlag,
        #[command(flatten)]
        waivers: WaiverFlags,
        #[command(flatten)]
        wait: Wait,
    },
    /// Undo a bulk change. Other overrides on the same switches stay engaged
    Release {
        /// The id that `fusebox bulk engage`, or a command with --callers-of, printed
        id: Name,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
        #[command(flatten)]
        wait: Wait,
    },
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Engage {
                services,
                tier,
                percent,
                lasts,
                reason,
                selector,
                waivers,
                wait,
            } => {
                let body = EngageBulk {
                    services,
                    tier,
                    percent,
                    lasts,
                    reason,
                    selector: selector.selector()?,
                    force: waivers.force,
                    break_glass: waivers.break_glass,
                };
                report(
                    client,
                    client
                        .post(&client.environment_path("/bulk"), &body)
                        .await?,
                    &wait,
                )
                .await
            }
            Self::Release { id, reason, wait } => {
                let path = client.environment_path(&format!("/bulk/{id}/release"));
                report(client, client.post(&path, &Why { reason }).await?, &wait).await
            }
        }
    }
}

/// Prints what the server did. With `--wait`, it first follows the receipt of each service.
pub(super) async fn report(client: &Client, mut bulk: BulkReceipt, wait: &Wait) -> Outcome {
    let mut receipts: Vec<Receipt> = Vec::new();
    if wait.is_enabled {
        for part in &bulk.change.parts {
            let path = client.service_path(&part.service, &format!("/receipts/{}", part.revision));
            receipts.push(client.get(&path).await?);
        }
        wait.refresh_receipts(client, &mut receipts).await;
        let latest = client
            .get(&client.environment_path(&format!("/bulk/{}", bulk.change.id)))
            .await?;
        bulk = BulkReceipt {
            warnings: bulk.warnings,
            ..latest
        };
    }
    if client.json {
        output::json(&bulk)?;
    } else {
        print_change(&bulk)?;
        if wait.is_enabled {
            print_delivery(&bulk)?;
        } else {
            output::line("  Saved. Pass --wait to see agents apply it.")?;
        }
    }
    wait.require_applied(&receipts)
}

fn print_change(bulk: &BulkReceipt) -> Outcome {
    let change = &bulk.change;
    let is_engaged = bulk.engaged > 0;
    if is_engaged && change.callers_of.is_some() {
        output::line(&format!(
            "Engaged {}. To undo it: fusebox bulk release {}",
            change.reach(),
            change.id
        ))?;
    } else if is_engaged {
        output::line(&format!(
            "Degraded {} at {}%. To undo it: fusebox bulk release {}",
            change.reach(),
            change.percent.get(),
            change.id
        ))?;
    } else {
        output::line(&format!("Released the bulk change of {}.", change.reach()))?;
    }
    for part in &change.parts {
        let switches: Vec<&str> = part.switches.iter().map(Name::as_str).collect();
        output::line(&format!("  {}: {}", part.service, switches.join(", ")))?;
    }
    if is_engaged {
        for service in &change.skipped {
            output::note(&format!(
                "  Warning: {service} has no brownout up to tier {}.",
                change.tier
            ));
        }
    }
    for warning in bulk.warnings.iter().chain(&bulk.others) {
        output::note(&format!("  Warning: {warning}"));
    }
    for service in &bulk.unheard {
        output::note(&format!("  Warning: {}", change.unheard_note(service)));
    }
    Ok(())
}

fn print_delivery(bulk: &BulkReceipt) -> Outcome {
    output::line(&format!("  {}.", bulk.headline()))?;
    for BulkStraggler { service, straggler } in bulk.stragglers.iter().take(MAX_NAMED_STRAGGLERS) {
        output::line(&format!(
            "  {service} / {} {}.",
            straggler.instance,
            straggler.explanation()
        ))?;
    }
    print_unnamed_stragglers(
        bulk.agents.saturating_sub(bulk.applied),
        bulk.stragglers.len(),
    )
}
