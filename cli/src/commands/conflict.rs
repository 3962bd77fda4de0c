//! `fusebox conflict` settles a conflict between a service's agents and the database.
//!
//! After a restore, agents may be running a policy or overrides that the database no longer has.
//! They keep those until an operator chooses which side is right.

use clap::{Args, Subcommand};
use fusebox_api::{Conflict, Receipt, Settle};
use fusebox_host::clock::now;
use fusebox_shared::{Name, text::Reason};

use crate::{client::Client, failure::Outcome, output, wait::Wait};

#[derive(Subcommand)]
pub enum Command {
    /// Keep the policy and overrides that the agents are running, and save them in the database
    Adopt(SettleArgs),
    /// Make the agents run what the database holds, even if that releases a kill switch
    Discard(SettleArgs),
}

#[derive(Args)]
pub struct SettleArgs {
    /// The names of the services that are in conflict
    #[arg(value_name = "SERVICE", required = true)]
    services: Vec<Name>,
    /// Go ahead only if the agents still hold this revision, which `fusebox status` prints
    #[arg(long, value_name = "ID")]
    seen: Option<String>,
    /// The reason for the change, which is recorded in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
    #[command(flatten)]
    wait: Wait,
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Adopt(args) => {
                args.settle(
                    client,
                    "adopt",
                    "the database now holds what the agents run",
                )
                .await
            }
            Self::Discard(args) => {
                args.settle(
                    client,
                    "discard",
                    "the agents will run what the database holds",
                )
                .await
            }
        }
    }
}

impl SettleArgs {
    /// Settles each service's conflict with `action`, and prints `effect` for it.
    async fn settle(self, client: &Client, action: &str, effect: &str) -> Outcome {
        let body = Settle {
            seen: self.seen,
            reason: self.reason,
        };
        let mut receipts: Vec<Receipt> = Vec::new();
        for service in &self.services {
            let path = client.service_path(service, &format!("/conflict/{action}"));
            receipts.push(client.post(&path, &body).await?);
            output::note(&format!("{service}: {effect}."));
        }
        self.wait.refresh_receipts(client, &mut receipts).await;
        if client.json {
            output::json(&receipts)?;
        } else {
            for receipt in &receipts {
                self.wait.print_receipt(receipt)?;
            }
        }
        self.wait.require_applied(&receipts)
    }
}

/// Prints how the two sides differ, and how to settle that.
pub fn print_conflict(service: &Name, conflict: &Conflict) -> Outcome {
    output::line(&format!("{service}: {}", conflict.sentence(now())))?;
    let rows = conflict.differences.iter().map(|difference| {
        [
            difference.what.clone(),
            difference.agents.clone(),
            difference.store.clone(),
        ]
    });
    output::table(["CONFLICT", "ON THE AGENTS", "IN THE STORE"], rows)?;
    let seen = &conflict.revision.id;
    output::line(&format!(
        "To keep what the agents run: fusebox conflict adopt {service} --seen {seen}"
    ))?;
    output::line(&format!(
        "To use what the store holds: fusebox conflict discard {service} --seen {seen}"
    ))?;
    output::blank_line()
}
