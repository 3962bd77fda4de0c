//! `fusebox bulk`.

use clap::Subcommand;
use fusebox_api::{BulkReceipt, BulkStraggler, EngageBulk, Receipt, Why};
use fusebox_shared::{Name, switch::Percent, text::Reason, time::Lifetime};
use reqwest::Method;

use crate::{Outcome, client::Client, output, wait, wait::Wait};

#[derive(Subcommand)]
pub enum Command {
    /// Engage every brownout up to a tier in these services, as one change
    Engage {
        #[arg(value_name = "SERVICE", required = true)]
        services: Vec<Name>,
        /// From 1, which hurts least, to 3
        #[arg(long)]
        tier: u32,
        /// The share of traffic [default: 100]
        #[arg(long)]
        percent: Option<Percent>,
        /// How long, such as 30m or 2h
        #[arg(long = "for", value_name = "DURATION")]
        lasts: Lifetime,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Reason,
        #[command(flatten)]
        wait: Wait,
    },
    /// Undo one, and leave everyone else's overrides
    Release {
        id: Name,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
        #[command(flatten)]
        wait: Wait,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        let (mut whole, wait): (BulkReceipt, _) = match self {
            Self::Engage { services, tier, percent, lasts, reason, wait } => {
                let body = EngageBulk { services, tier, percent, lasts, reason };
                (client.write(Method::POST, &client.in_environment("/bulk"), &body).await?, wait)
            }
            Self::Release { id, reason, wait } => {
                let path = client.in_environment(&format!("/bulk/{id}/release"));
                (client.write(Method::POST, &path, &Why { reason }).await?, wait)
            }
        };
        let mut receipts = Vec::<Receipt>::new();
        if wait.wait {
            for part in &whole.change.parts {
                receipts.push(
                    client
                        .get(&client.in_service(&part.service, &format!("/receipts/{}", part.revision)))
                        .await?,
                );
            }
            wait.follow(client, &mut receipts).await;
            whole = client.get(&client.in_environment(&format!("/bulk/{}", whole.change.id))).await?;
        }
        if client.json {
            output::json(&whole)?
        } else {
            describe(&whole, wait.wait)?
        }
        wait.verdict(&receipts)
    }
}

fn describe(whole: &BulkReceipt, waited: bool) -> Outcome {
    let bulk = &whole.change;
    output::line(&match whole.engaged {
        0 => format!("Released the bulk change of {}.", bulk.reach()),
        _ => format!(
            "Degraded {} at {}%. To undo it: fusebox bulk release {}",
            bulk.reach(),
            bulk.percent.get(),
            bulk.id
        ),
    })?;
    for part in &bulk.parts {
        output::line(&format!(
            "  {}: {}",
            part.service,
            Vec::from_iter(part.switches.iter().map(Name::as_str)).join(", ")
        ))?;
    }
    bulk.skipped.iter().filter(|_| whole.engaged > 0).for_each(|name| {
        output::note(&format!("  Warning: {name} has no brownout up to tier {}.", bulk.tier))
    });
    whole.others.iter().for_each(|other| output::note(&format!("  Warning: {other}")));
    whole.unheard.iter().for_each(|name| output::note(&format!("  Warning: {name} has no agent.")));
    if !waited {
        return output::line("  Saved. Pass --wait to see agents apply it.");
    }
    output::line(&format!("  {}.", whole.headline()))?;
    let named = &whole.stragglers[..whole.stragglers.len().min(wait::NAMED_STRAGGLERS)];
    for BulkStraggler { service, straggler } in named {
        output::line(&format!("  {service} / {} {}.", straggler.instance, straggler.explanation()))?;
    }
    wait::count_the_rest(whole.agents.saturating_sub(whole.applied), named.len())
}
