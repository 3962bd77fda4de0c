//! `fusebox rollback` returns a service to an earlier version of its policy.

use clap::Args;
use fusebox_api::{RollBack, RolledBack};
use fusebox_shared::{Name, text::Reason};

use crate::{client::Client, failure::Outcome, output, wait::Wait};

#[derive(Args)]
pub struct Rollback {
    /// The name of the service
    service: Name,
    /// The reason for the change, which is recorded in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Reason,
    /// The version to return to, which must once have been stable. Without this, the rollback ends
    /// the rollout in progress or, if there is none, returns to the previous version
    #[arg(long, value_name = "VERSION")]
    to: Option<u64>,
    #[command(flatten)]
    wait: Wait,
}

impl Rollback {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let body = RollBack {
            reason: self.reason,
            to: self.to,
            from: None,
        };
        let mut result: RolledBack = client
            .post(&client.service_path(&self.service, "/rollback"), &body)
            .await?;
        self.wait
            .refresh_receipts(client, &mut result.receipt)
            .await;
        if client.json {
            output::json(&result)?;
        } else {
            output::line(&result.outcome)?;
            if let Some(receipt) = &result.receipt {
                self.wait.print_receipt(receipt)?;
            }
        }
        self.wait.require_applied(&result.receipt)
    }
}
