//! `--wait`: follows receipts until every agent that could answer has.

use std::time::Duration;

use clap::Args;
use fusebox_shared::{
    api::{Receipt, StragglerState},
    quantity,
};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Client, Failure, Outcome, output};

const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Wait {
    /// Follow the change, and exit 1 unless every live agent applies it
    #[arg(long)]
    pub wait: bool,
    /// How long to follow it [default: 30s, or until a rollout ends or pauses, or a stepped release ends]
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = quantity::duration)]
    pub timeout: Option<Duration>,
}

/// The states of the stragglers that were not already stale when the change was saved.
fn that_matter(receipt: &Receipt) -> impl Iterator<Item = StragglerState> {
    let matter =
        receipt.stragglers.iter().filter(|one| !one.stale_before || one.state == StragglerState::Rejected);
    matter.map(|straggler| straggler.state)
}

impl Wait {
    /// Brings the receipts up to date until they settle or the time is up. The change is saved either way, so a
    /// server that stops answering leaves them as last seen.
    pub async fn follow<'a>(&self, client: &Client, receipts: impl IntoIterator<Item = &'a mut Receipt>) {
        let deadline = Instant::now() + self.timeout.unwrap_or(PATIENCE).min(Duration::from_secs(86_400));
        let is_open = |state| matches!(state, StragglerState::Waiting | StragglerState::Stale);
        for receipt in receipts.into_iter().filter(|_| self.wait) {
            let path = client.in_service(&receipt.service, &format!("/receipts/{}", receipt.revision));
            while that_matter(receipt).any(is_open) {
                // Even past the deadline, each receipt is looked at once.
                if let Ok(Ok(newer)) =
                    timeout_at(deadline.max(Instant::now() + 10 * POLL), client.get(&path)).await
                {
                    *receipt = newer;
                }
                if Instant::now() >= deadline {
                    break;
                }
                sleep(POLL).await;
            }
        }
    }

    /// Whether `--timeout` has run out on something that began then, and goes on by itself.
    pub fn is_late(&self, began: Instant) -> bool {
        self.timeout.is_some_and(|timeout| began.elapsed() >= timeout)
    }

    pub fn say_that_time_is_up(&self) {
        let timeout = quantity::written(self.timeout.unwrap_or_default());
        output::note(&format!("Stopped waiting after {timeout}. It carries on."));
    }

    pub fn describe(&self, receipt: &Receipt) -> Outcome {
        if !self.wait && receipt.agents > 0 {
            return output::line(&format!(
                "  Saved as revision {}. Pass --wait to see agents apply it.",
                receipt.revision
            ));
        }
        output::line(&format!("  {}.", receipt.headline()))?;
        let mut stragglers = receipt.stragglers.iter();
        stragglers.try_for_each(|straggler| {
            output::line(&format!("  {} {}.", straggler.instance, straggler.explanation()))
        })
    }

    pub fn verdict<'a>(&self, receipts: impl IntoIterator<Item = &'a Receipt>) -> Outcome {
        let incomplete =
            self.wait && receipts.into_iter().any(|receipt| that_matter(receipt).next().is_some());
        if incomplete { Err(Failure::Incomplete) } else { Ok(()) }
    }
}
