//! `fusebox apply`.

use std::path::PathBuf;

use clap::Args;
use fusebox_api as api;
use fusebox_api::{
    Applied, AppliedPolicy, Plan, RolloutState,
    plan::{Period, Stages},
};
use fusebox_shared::text::Reason;
use futures_util::future::try_join_all;
use reqwest::Method;

use crate::{Failure, Outcome, client::Client, input, lint, output, rollout, wait::Wait};

#[derive(Args)]
pub struct Apply {
    /// YAML or JSON, one service in each document; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Reason,
    /// Send it to every instance at once, with no gates
    #[arg(long, conflicts_with_all = ["stages", "bake", "min_calls", "deadline"])]
    now: bool,
    /// Counts or percentages of instances [default: 1,25%,100%]
    #[arg(long, value_name = "LIST")]
    stages: Option<Stages>,
    /// How long each stage is watched [default: 5m]
    #[arg(long, value_name = "DURATION")]
    bake: Option<Period>,
    /// The calls that must go through each stage's canaries [default: 300]
    #[arg(long, value_name = "N")]
    min_calls: Option<u64>,
    /// A stage that has not passed by then pauses [default: 30m, or three bakes]
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Period>,
    #[command(flatten)]
    wait: Wait,
}

impl Apply {
    pub async fn run(self, client: &Client) -> Outcome {
        let Self { files, reason, now, stages, bake, min_calls, deadline, wait } = self;
        let (files, _) = input::policies(&files)?;
        let rollout = (!now).then_some(Plan { stages, bake, min_calls, deadline });
        let apply = api::Apply { files, reason, now, rollout, based_on: None };
        let answer = client.write(Method::POST, &client.in_environment("/policies"), &apply).await;
        // A refusal may be for only some of the services. The others are shown and followed before it is reported.
        let (mut applied, refusal): (Applied, _) = match answer {
            Ok(applied) => (applied, None),
            Err(Failure::Refused(mut problem)) => match problem.applied.take() {
                Some(applied) => (applied, Some(problem)),
                None => return Err(Failure::Refused(problem)),
            },
            Err(failure) => return Err(failure),
        };
        wait.follow(client, applied.services.iter_mut().filter_map(|one| one.receipt.as_mut())).await;
        if !client.json {
            lint::describe(&applied.findings)?;
            applied.services.iter().try_for_each(|one| describe(client, &wait, one, now))?;
        }

        let following = applied.services.iter_mut().filter(|_| wait.wait).map(async |one| {
            let Some(summary) = &mut one.rollout else { return Ok(true) };
            let (rollout, receipt) = rollout::follow(client, &wait, &one.service, one.version).await?;
            (summary.state, summary.canaries, one.receipt) = (rollout.state, rollout.on(), receipt);
            Ok(rollout.state == RolloutState::Complete)
        });
        let all_complete = try_join_all(following).await?.into_iter().all(|is_complete| is_complete);
        if let Some(mut problem) = refusal {
            problem.applied = Some(applied);
            return Err(Failure::Refused(problem));
        }
        if client.json {
            output::json(&applied)?;
        }
        wait.verdict(applied.services.iter().filter_map(|one| one.receipt.as_ref()))?;
        if all_complete { Ok(()) } else { Err(Failure::Incomplete) }
    }
}

fn describe(client: &Client, wait: &Wait, one: &AppliedPolicy, now: bool) -> Outcome {
    let AppliedPolicy { service, version, created, receipt, rollout, cancelled } = one;
    let place = format!("{service} in {}", client.environment);
    let Some(rollout) = rollout else {
        output::line(&match cancelled {
            Some(candidate) => {
                format!("{place} stays at version {version}, and version {candidate} is cancelled.")
            }
            None if *created => format!("{place} is now at version {version}."),
            None => format!("{place} is unchanged, at version {version}."),
        })?;
        return receipt.iter().try_for_each(|receipt| wait.describe(receipt));
    };
    output::line(&format!(
        "{place} {} {}.",
        if *created { "has" } else { "already has" },
        rollout.sentence()
    ))?;
    if now && !*created && rollout.state != RolloutState::AwaitingApproval {
        output::line(&format!(
            "  It is not on every instance yet. To send it to all, run fusebox rollout promote {service} --all."
        ))?;
    }
    if wait.wait {
        Ok(())
    } else {
        output::line(&format!("  Follow it with fusebox rollout status {service} --wait."))
    }
}
