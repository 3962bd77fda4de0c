//! Implements `--wait` and `--timeout`.
//!
//! The server answers as soon as it has saved a change, but a script usually needs to know that the
//! change is in force. With `--wait`, a command polls the change's receipt until every live agent
//! has answered, and its exit status says whether they all applied the change.

use std::time::Duration;

use clap::Args;
use fusebox_api::{Action, Receipt, StragglerState, Subject};
use fusebox_shared::{
    quantity,
    text::{count, listed},
};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    client::Client,
    failure::{Failure, Outcome},
    output,
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The time that each request for a receipt gets, even if `--timeout` has run out.
const MIN_REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
/// How many stragglers are named. The others are only counted, except by `--json`.
pub const MAX_NAMED_STRAGGLERS: usize = 10;

#[derive(Args)]
pub struct Wait {
    /// Wait for agents to apply the change. Exit with status 1 if a live agent does not, or if no
    /// agent is live
    #[arg(long = "wait", id = "wait")]
    pub is_enabled: bool,
    /// How long --wait waits [default: 30s, or no limit for a rollout or a stepped release]
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = quantity::duration)]
    timeout: Option<Duration>,
}

impl Wait {
    /// With `--wait`, refreshes the receipts until no agent is awaited or the time is up. The
    /// change is saved either way, so if the server stops answering, the receipts stay as last
    /// seen.
    pub(crate) async fn refresh_receipts<'a>(
        &self,
        client: &Client,
        receipts: impl IntoIterator<Item = &'a mut Receipt>,
    ) {
        if !self.is_enabled {
            return;
        }
        let deadline = Instant::now() + self.timeout.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT);
        for receipt in receipts {
            let path =
                client.service_path(&receipt.service, &format!("/receipts/{}", receipt.revision));
            // Each receipt is fetched at least once, even after the deadline or if it awaits
            // nobody, because another replica may have an agent that the first answer did not
            // count.
            loop {
                let request_deadline = deadline.max(Instant::now() + MIN_REQUEST_TIMEOUT);
                let Ok(result) = timeout_at(request_deadline, client.get(&path)).await else {
                    return;
                };
                if let Ok(newer) = result {
                    *receipt = newer;
                }
                if !awaits_an_agent(receipt) || Instant::now() >= deadline {
                    break;
                }
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// Returns true if `--timeout` was given and has run out. A rollout or a stepped release has no
    /// default timeout.
    pub fn has_timed_out(&self, began: Instant) -> bool {
        self.timeout
            .is_some_and(|timeout| began.elapsed() >= timeout)
    }

    pub fn print_timed_out(&self) {
        let timeout = quantity::format_duration(self.timeout.unwrap_or_default());
        output::note(&format!(
            "Stopped waiting after {timeout}. The server carries on with the change."
        ));
    }

    /// Prints how many agents have applied a change, and names those that have not.
    pub fn print_receipt(&self, receipt: &Receipt) -> Outcome {
        if !self.is_enabled && receipt.agents > 0 {
            let revision = receipt.revision;
            return output::line(&format!(
                "  Saved as revision {revision}. Pass --wait to see agents apply it."
            ));
        }
        output::line(&format!("  {}.", receipt.headline()))?;
        for straggler in receipt.stragglers.iter().take(MAX_NAMED_STRAGGLERS) {
            output::line(&format!(
                "  {} {}.",
                straggler.instance,
                straggler.explanation()
            ))?;
        }
        print_unnamed_stragglers(
            receipt.agents.saturating_sub(receipt.applied),
            receipt.stragglers.len(),
        )
    }

    /// With `--wait`, fails if a live agent has not applied the change, or if it reached nobody. In
    /// a change to several services, a service with no agents is ignored if another one was
    /// reached.
    pub fn require_applied<'a>(&self, receipts: impl IntoIterator<Item = &'a Receipt>) -> Outcome {
        if !self.is_enabled {
            return Ok(());
        }
        let receipts: Vec<&Receipt> = receipts.into_iter().collect();
        if receipts
            .iter()
            .any(|receipt| relevant_stragglers(receipt).next().is_some())
        {
            return Err(Failure::Incomplete);
        }
        let has_reached_anyone = receipts.iter().any(|receipt| receipt.applied > 0);
        let mut unreached = Vec::new();
        for receipt in receipts {
            let is_excused =
                is_first_policy(receipt) || (receipt.agents == 0 && has_reached_anyone);
            if receipt.applied == 0 && !is_excused {
                unreached.push(&receipt.service);
            }
        }
        if unreached.is_empty() {
            return Ok(());
        }
        Err(Failure::Failed(format!(
            "the change is saved, but it reached nobody in {}: no agent is live. Agents will get it when they connect.",
            listed(unreached)
        )))
    }
}

/// Returns the states of the stragglers that affect the exit status. An agent that was already
/// stale when the change was saved does not, unless it has rejected the change since.
fn relevant_stragglers(receipt: &Receipt) -> impl Iterator<Item = StragglerState> {
    receipt
        .stragglers
        .iter()
        .filter(|straggler| !straggler.stale_before || straggler.state == StragglerState::Rejected)
        .map(|straggler| straggler.state)
}

fn awaits_an_agent(receipt: &Receipt) -> bool {
    relevant_stragglers(receipt)
        .any(|state| matches!(state, StragglerState::Waiting | StragglerState::Stale))
}

/// A service's first policy is usually applied before the service is deployed, so it need not reach
/// any agent.
fn is_first_policy(receipt: &Receipt) -> bool {
    receipt.action == Action::ApplyPolicy && receipt.subject == Subject::Policy { version: 1 }
}

/// Prints how many more agents have not applied a change, after the first few have been named.
/// `listed` is the number of stragglers that the receipt lists.
pub fn print_unnamed_stragglers(not_applied: u32, listed: usize) -> Outcome {
    let unnamed = u64::from(not_applied).saturating_sub(listed.min(MAX_NAMED_STRAGGLERS) as u64);
    if unnamed > 0 {
        output::line(&format!("  And {}.", count(unnamed, "other")))?;
    }
    Ok(())
}
