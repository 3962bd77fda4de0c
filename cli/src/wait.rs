//! `--wait`: follows receipts until every agent that could answer has.

use std::time::Duration;

use clap::Args;
use fusebox_api::{Action, Receipt, StragglerState, Subject};
use fusebox_shared::{
    quantity,
    text::{count, listed},
};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{Failure, Outcome, client::Client, output};

const POLL: Duration = Duration::from_millis(100);
/// How long an answer may take once the time is up.
const LAST_LOOK: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(30);
/// The rest are counted. `--json` names more.
pub const NAMED_STRAGGLERS: usize = 10;

#[derive(Args)]
pub struct Wait {
    /// Follow the change, and exit 1 unless it reaches an agent and every live agent applies it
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

/// A service's first policy is usually applied before the service is deployed, so it need not reach anyone.
fn is_first_policy(receipt: &Receipt) -> bool {
    receipt.action == Action::ApplyPolicy && receipt.subject == Subject::Policy { version: 1 }
}

/// Says how many of those that have not applied a change were not named.
pub fn count_the_rest(not_applied: u32, named: usize) -> Outcome {
    let rest = u64::from(not_applied).saturating_sub(named as u64);
    if rest == 0 { Ok(()) } else { output::line(&format!("  And {}.", count(rest, "other"))) }
}

impl Wait {
    /// Brings the receipts up to date until they settle or the time is up. The change is saved either way, so a
    /// server that stops answering leaves them as last seen.
    pub async fn follow<'a>(&self, client: &Client, receipts: impl IntoIterator<Item = &'a mut Receipt>) {
        let deadline = Instant::now() + self.timeout.unwrap_or(PATIENCE).min(Duration::from_secs(86_400));
        let is_open = |state| matches!(state, StragglerState::Waiting | StragglerState::Stale);
        for receipt in receipts.into_iter().filter(|_| self.wait) {
            let path = client.in_service(&receipt.service, &format!("/receipts/{}", receipt.revision));
            // Each receipt is looked at once even past the deadline, and even if it waits for nobody: another replica
            // may have an agent that the first answer did not count.
            loop {
                match timeout_at(deadline.max(Instant::now() + LAST_LOOK), client.get(&path)).await {
                    Ok(Ok(newer)) => *receipt = newer,
                    Ok(Err(_)) => {}
                    Err(_) => return,
                }
                if !that_matter(receipt).any(is_open) || Instant::now() >= deadline {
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
        let named = &receipt.stragglers[..receipt.stragglers.len().min(NAMED_STRAGGLERS)];
        for straggler in named {
            output::line(&format!("  {} {}.", straggler.instance, straggler.explanation()))?;
        }
        count_the_rest(receipt.agents.saturating_sub(receipt.applied), named.len())
    }

    /// Fails if a live agent has not applied the change, or if it reached nobody. In a change to several services, one
    /// that has no agents at all fails it only if no other was reached either.
    pub fn verdict<'a>(&self, receipts: impl IntoIterator<Item = &'a Receipt>) -> Outcome {
        if !self.wait {
            return Ok(());
        }
        let receipts = Vec::from_iter(receipts);
        if receipts.iter().any(|receipt| that_matter(receipt).next().is_some()) {
            return Err(Failure::Incomplete);
        }
        let has_reached_anyone = receipts.iter().any(|receipt| receipt.applied > 0);
        let mut unreached = Vec::new();
        for receipt in receipts {
            if receipt.applied == 0
                && !is_first_policy(receipt)
                && (receipt.agents > 0 || !has_reached_anyone)
            {
                unreached.push(&receipt.service);
            }
        }
        if unreached.is_empty() {
            return Ok(());
        }
        Err(Failure::Failed(format!(
            "the change is saved, but it reached nobody in {}: no agent is live. Agents get it when they connect",
            listed(unreached)
        )))
    }
}
