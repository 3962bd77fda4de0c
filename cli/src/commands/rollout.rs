//! `fusebox rollout` shows a rollout, follows it to its end, and lets an operator steer it.

use std::time::Duration;

use clap::{Args, Subcommand};
use fusebox_api::{
    Gate, Level, Page, Promote, Receipt, Review, Rollout, RolloutState, Verdict, VersionSummary,
    Why,
};
use fusebox_shared::{
    Name,
    text::{Reason, as_sentence},
};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{lint, policy};
use crate::{
    client::Client,
    failure::{Failure, Outcome},
    output,
    wait::Wait,
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Progress is printed this often even if nothing has changed, so that a CI job does not seem hung.
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);
/// How long `--wait` goes on while the server is unreachable. It is long enough for a restart.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Subcommand)]
pub enum Command {
    /// Show a rollout's stage, the results of its gates, and what it has not tested
    Status {
        #[command(flatten)]
        rollout: RolloutArgs,
        #[command(flatten)]
        wait: Wait,
    },
    /// Keep a rollout at its current stage until someone resumes it
    Pause(ActionArgs),
    /// Resume a paused rollout. Its current stage is watched again from the start
    Resume(ActionArgs),
    /// Move a rollout to its next stage without waiting for its gates
    Promote {
        #[command(flatten)]
        action: ActionArgs,
        /// Skip the remaining stages, and send the version to every instance
        #[arg(long)]
        all: bool,
    },
    /// Show what to read before you approve a version: its changes, and what lint finds
    Review(RolloutArgs),
    /// Approve a version that someone else wrote, so that its rollout can begin
    Approve {
        /// The name of the service
        service: Name,
        /// The number of the version that you have read
        version: u64,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
    /// Withdraw a version that is waiting for approval
    Withdraw(ActionArgs),
}

#[derive(Args)]
pub struct RolloutArgs {
    /// The name of the service
    service: Name,
    /// The number of the version that is being rolled out [default: the latest rollout]
    version: Option<u64>,
}

#[derive(Args)]
pub struct ActionArgs {
    #[command(flatten)]
    rollout: RolloutArgs,
    /// The reason for the change, which is recorded in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Status { rollout, wait } => rollout.status(client, &wait).await,
            Self::Pause(ActionArgs { rollout, reason }) => {
                rollout.act(client, "pause", &Why { reason }).await
            }
            Self::Resume(ActionArgs { rollout, reason }) => {
                rollout.act(client, "resume", &Why { reason }).await
            }
            Self::Withdraw(ActionArgs { rollout, reason }) => {
                rollout.act(client, "withdraw", &Why { reason }).await
            }
            Self::Review(rollout) => rollout.review(client).await,
            Self::Approve {
                service,
                version,
                reason,
            } => {
                let rollout = RolloutArgs {
                    service,
                    version: Some(version),
                };
                rollout.act(client, "approve", &Why { reason }).await
            }
            Self::Promote {
                action: ActionArgs { rollout, reason },
                all,
            } => {
                rollout
                    .act(
                        client,
                        "promote",
                        &Promote {
                            reason,
                            all,
                            passed: None,
                        },
                    )
                    .await
            }
        }
    }
}

impl RolloutArgs {
    /// Returns the version that the user named, or else that of the latest rollout.
    async fn version(&self, client: &Client) -> Outcome<u64> {
        if let Some(version) = self.version {
            return Ok(version);
        }
        let page: Page<VersionSummary> = client
            .get(&client.service_path(&self.service, "/versions"))
            .await?;
        match page.items.iter().find(|summary| summary.has_rollout) {
            Some(latest) => Ok(latest.version),
            None => Err(Failure::Failed(format!(
                "{} has had no recent rollout",
                self.service
            ))),
        }
    }

    async fn act(&self, client: &Client, action: &str, body: &impl Serialize) -> Outcome {
        let path = rollout_path(client, &self.service, self.version(client).await?);
        let rollout: Rollout = client.post(&format!("{path}/{action}"), body).await?;
        output::json_or_line(client.json, &rollout, &headline(&rollout))
    }

    async fn review(&self, client: &Client) -> Outcome {
        let path = rollout_path(client, &self.service, self.version(client).await?);
        let review: Review = client.get(&format!("{path}/review")).await?;
        if client.json {
            return output::json(&review);
        }
        print_change(&client.get(&path).await?)?;
        policy::print_text_diff(&review.text_diff)?;
        let Some(findings) = &review.findings else {
            return Ok(());
        };
        output::blank_line()?;
        lint::print_findings(findings)?;
        if findings
            .iter()
            .all(|found| found.level == Level::NotChecked)
        {
            output::line("Lint finds no errors or warnings.")?;
        }
        if review.is_own_change {
            output::line("You wrote this version, so another editor must approve it.")?;
        }
        Ok(())
    }

    async fn status(&self, client: &Client, wait: &Wait) -> Outcome {
        let version = self.version(client).await?;
        if !wait.is_enabled {
            let rollout: Rollout = client
                .get(&rollout_path(client, &self.service, version))
                .await?;
            return if client.json {
                output::json(&rollout)
            } else {
                print_rollout(&rollout)
            };
        }
        let (rollout, receipt) = follow(client, wait, &self.service, version).await?;
        if client.json {
            output::json(&rollout)?;
        }
        if rollout.state != RolloutState::Complete {
            return Err(Failure::Incomplete);
        }
        wait.require_applied(&receipt)
    }
}

fn rollout_path(client: &Client, service: &Name, version: u64) -> String {
    client.service_path(service, &format!("/rollouts/{version}"))
}

/// Prints a rollout's progress until it ends or pauses. If it ended, this then follows the receipt
/// of its last change.
pub async fn follow(
    client: &Client,
    wait: &Wait,
    service: &Name,
    version: u64,
) -> Outcome<(Rollout, Option<Receipt>)> {
    let rollout = poll_until_stopped(client, wait, &rollout_path(client, service, version)).await?;
    if !client.json {
        output::line(&headline(&rollout))?;
    }
    if is_underway(&rollout) {
        wait.print_timed_out();
    }
    let mut receipt = None;
    if let Some(revision) = rollout.revision
        && !rollout.state.is_open()
    {
        receipt = Some(
            client
                .get(&client.service_path(service, &format!("/receipts/{revision}")))
                .await?,
        );
    }
    wait.refresh_receipts(client, &mut receipt).await;
    if !client.json {
        if let Some(receipt) = &receipt {
            wait.print_receipt(receipt)?;
        }
        print_gates(
            rollout
                .gates
                .iter()
                .filter(|gate| gate.verdict < Verdict::NoData),
        )?;
        print_untested(&rollout)?;
    }
    Ok((rollout, receipt))
}

/// Returns true if the rollout has neither paused nor ended.
fn is_underway(rollout: &Rollout) -> bool {
    rollout.state <= RolloutState::Running
}

/// Polls a rollout and prints its progress, until it is no longer under way or `--timeout` runs
/// out.
async fn poll_until_stopped(client: &Client, wait: &Wait, path: &str) -> Outcome<Rollout> {
    let began = Instant::now();
    let mut answered_at = began;
    let mut printed_at = began;
    let mut printed_progress = None;
    loop {
        let has_timed_out = wait.has_timed_out(began);
        match client.get::<Rollout>(path).await {
            Ok(rollout) if has_timed_out || !is_underway(&rollout) => return Ok(rollout),
            Ok(rollout) => {
                answered_at = Instant::now();
                let looks = rollout.progress.as_ref().map(|progress| progress.looks);
                let progress = Some((rollout.state, rollout.passed, looks));
                if !client.json
                    && (progress != printed_progress || printed_at.elapsed() >= REMINDER_INTERVAL)
                {
                    print_progress(&rollout)?;
                    printed_progress = progress;
                    printed_at = answered_at;
                }
            }
            Err(Failure::Refused(problem)) if problem.status < 500 => {
                return Err(Failure::Refused(problem));
            }
            Err(failure) if has_timed_out || answered_at.elapsed() >= OUTAGE_TIMEOUT => {
                return Err(failure);
            }
            // The server may be restarting.
            Err(_) => {}
        }
        sleep(POLL_INTERVAL).await;
    }
}

fn headline(rollout: &Rollout) -> String {
    let mut state = rollout.state.title().to_lowercase();
    if let Some(stage) = rollout.stage() {
        state += &format!(", {stage}");
    }
    format!(
        "{} v{}: {state}. {}",
        rollout.service, rollout.version, rollout.why
    )
}

fn print_progress(rollout: &Rollout) -> Outcome {
    match &rollout.progress {
        Some(progress) => output::line(&format!(
            "{} {}.",
            as_sentence(&headline(rollout)),
            progress.sentence()
        )),
        None => output::line(&headline(rollout)),
    }
}

fn print_change(rollout: &Rollout) -> Outcome {
    output::line(&headline(rollout))?;
    output::line(&format!("By {}: {}", rollout.source.name, rollout.reason))?;
    output::line(&rollout.terms())?;
    output::blank_line()?;
    policy::print_changes(&rollout.changes)
}

fn print_rollout(rollout: &Rollout) -> Outcome {
    print_change(rollout)?;
    if rollout.state == RolloutState::AwaitingApproval {
        output::line(&format!(
            "Before you approve it, run fusebox rollout review {} {}.",
            rollout.service, rollout.version
        ))?;
    }
    if let Some(progress) = &rollout.progress {
        let canaries: Vec<&str> = rollout.canaries.iter().map(Name::as_str).collect();
        output::blank_line()?;
        output::line(&format!(
            "Canaries, which get this version first: {}.",
            canaries.join(", ")
        ))?;
        output::line(&format!(
            "{}. {}",
            progress.sentence(),
            progress.basis.words()
        ))?;
        print_gates(&rollout.gates)?;
    }
    print_untested(rollout)
}

fn print_gates<'a>(gates: impl IntoIterator<Item = &'a Gate>) -> Outcome {
    let mut rows = Vec::new();
    for gate in gates {
        rows.push([
            gate.title(),
            gate.canary.words(),
            gate.reference.words(),
            gate.verdict.title().into(),
        ]);
    }
    if rows.is_empty() {
        return Ok(());
    }
    output::table(["GATE", "CANARIES", "STABLE VERSION", "VERDICT"], rows)
}

fn print_untested(rollout: &Rollout) -> Outcome {
    for untested in &rollout.unshown {
        output::line(&format!("  Not tested by this rollout: {untested}."))?;
    }
    Ok(())
}
