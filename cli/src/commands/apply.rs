//! `fusebox apply` saves policy files as new versions and starts their rollouts.

use std::path::PathBuf;

use clap::Args;
use fusebox_api::{
    self as api, Applied, AppliedPolicy, Plan, RolloutState,
    plan::{Period, Stages},
};
use fusebox_shared::text::Reason;
use futures_util::future::try_join_all;

use super::{
    diff::{self, SourceFlags},
    lint, rollout,
};
use crate::{
    client::Client,
    failure::{Failure, Outcome},
    input, output,
    wait::Wait,
};

#[derive(Args)]
pub struct Apply {
    /// Policy files in YAML or JSON, or folders of them. Use - for standard input
    #[arg(value_name = "FILE|DIR", required = true)]
    files: Vec<PathBuf>,
    /// The reason for the change, which is recorded in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Reason,
    /// Send the policy to every instance at once, without a staged rollout
    #[arg(long, conflicts_with_all = ["stages", "bake", "min_calls", "deadline"])]
    now: bool,
    /// How many instances get the policy at each stage, as counts, percentages or labels such as
    /// region=ap [default: 1,25%,100%]
    #[arg(long, value_name = "LIST")]
    stages: Option<Stages>,
    /// How long each stage is watched before the next one begins [default: 5m]
    #[arg(long, value_name = "DURATION")]
    bake: Option<Period>,
    /// How many calls the instances with the new policy must make before a stage can pass
    /// [default: 300]
    #[arg(long, value_name = "N")]
    min_calls: Option<u64>,
    /// Pause the rollout if a stage has not passed after this long [default: 30m, or three times
    /// --bake if that is longer]
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Period>,
    /// Go ahead even if no live agent has a label that is one of the stages
    #[arg(long, requires = "stages")]
    force: bool,
    /// Make every check, including that of your rights, and show what would change. Write nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    wait: Wait,
}

impl Apply {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let Self {
            files,
            reason,
            now,
            stages,
            bake,
            min_calls,
            deadline,
            force,
            dry_run,
            source,
            wait,
        } = self;
        let files = source.read_files(&files)?;
        // Mistakes are reported without asking the server.
        input::parse_policies(&files)?;
        let rollout = (!now).then_some(Plan {
            stages,
            bake,
            min_calls,
            deadline,
        });
        let body = api::Apply {
            now,
            rollout,
            force,
            ..source.request(files, reason)
        };
        if dry_run {
            return diff::dry_run(client, &body).await;
        }

        // The server may refuse only some of the services. The others are then printed and followed
        // before the refusal is reported.
        let (mut applied, refusal) = match client
            .post::<Applied>(&client.environment_path("/policies"), &body)
            .await
        {
            Ok(applied) => (applied, None),
            Err(Failure::Refused(mut problem)) => match problem.applied.take() {
                Some(applied) => (applied, Some(problem)),
                None => return Err(Failure::Refused(problem)),
            },
            Err(failure) => return Err(failure),
        };
        let receipts = applied
            .services
            .iter_mut()
            .filter_map(|policy| policy.receipt.as_mut());
        wait.refresh_receipts(client, receipts).await;
        if !client.json {
            lint::print_findings(&applied.findings)?;
            for policy in &applied.services {
                print_applied(client, &wait, policy, now)?;
            }
            for service in &applied.retired {
                output::line(&format!("{service} in {} is retired.", client.environment))?;
            }
        }

        let mut all_complete = true;
        if wait.is_enabled {
            let following = applied
                .services
                .iter_mut()
                .map(|policy| follow_rollout(client, &wait, policy));
            all_complete = !try_join_all(following).await?.contains(&false);
        }
        if let Some(mut problem) = refusal {
            problem.applied = Some(applied);
            return Err(Failure::Refused(problem));
        }
        if client.json {
            output::json(&applied)?;
        }
        wait.require_applied(
            applied
                .services
                .iter()
                .filter_map(|policy| policy.receipt.as_ref()),
        )?;
        if all_complete {
            Ok(())
        } else {
            Err(Failure::Incomplete)
        }
    }
}

/// Follows the policy's rollout, and updates `policy` with its result. Returns false if the policy
/// has a rollout that did not complete.
async fn follow_rollout(client: &Client, wait: &Wait, policy: &mut AppliedPolicy) -> Outcome<bool> {
    let Some(summary) = &mut policy.rollout else {
        return Ok(true);
    };
    let (rollout, receipt) = rollout::follow(client, wait, &policy.service, policy.version).await?;
    summary.state = rollout.state;
    summary.canaries = rollout.on();
    policy.receipt = receipt;
    Ok(rollout.state == RolloutState::Complete)
}

fn print_applied(client: &Client, wait: &Wait, policy: &AppliedPolicy, now: bool) -> Outcome {
    let AppliedPolicy {
        service,
        version,
        created,
        receipt,
        rollout,
        cancelled,
        restored,
        warning,
    } = policy;
    if let Some(warning) = warning {
        output::note(&format!("Warning: {warning}"));
    }
    let subject = format!("{service} in {}", client.environment);
    if *restored {
        output::line(&format!("{subject} is restored."))?;
    }
    let Some(rollout) = rollout else {
        output::line(&match cancelled {
            Some(candidate) => {
                format!(
                    "{subject} stays at version {version}, and version {candidate} is cancelled."
                )
            }
            None if *created => format!("{subject} is now at version {version}."),
            None => format!("{subject} is unchanged, at version {version}."),
        })?;
        if let Some(receipt) = receipt {
            wait.print_receipt(receipt)?;
        }
        return Ok(());
    };
    let verb = if *created { "has" } else { "already has" };
    output::line(&format!("{subject} {verb} {}.", rollout.sentence()))?;
    if now && !*created && rollout.state != RolloutState::AwaitingApproval {
        output::line(&format!(
            "  It is not on every instance yet. To send it to all, run fusebox rollout promote {service} --all."
        ))?;
    }
    if !wait.is_enabled {
        output::line(&format!(
            "  Follow it with fusebox rollout status {service} --wait."
        ))?;
    }
    Ok(())
}
