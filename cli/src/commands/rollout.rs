//! `fusebox rollout` and `fusebox rollback`.

use std::time::Duration;

use clap::{Args, Subcommand};
use fusebox_api as api;
use fusebox_api::{Page, Promote, Receipt, RolledBack, Rollout, RolloutState, Verdict, VersionSummary, Why};
use fusebox_shared::{Name, text::Reason};
use reqwest::Method;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{Failure, Outcome, client::Client, output, policy, wait::Wait};

const POLL: Duration = Duration::from_secs(1);
/// Often enough that a CI job is not taken for hung.
const REMINDER: Duration = Duration::from_secs(30);
/// Long enough for the server to restart.
const LONGEST_ABSENCE: Duration = Duration::from_secs(300);

#[derive(Subcommand)]
pub enum Command {
    /// Show the latest rollout: its stage, its gates and what it has not tested
    Status {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        wait: Wait,
    },
    /// Hold it where it is
    Pause(Step),
    /// Watch its stage again from the start
    Resume(Step),
    /// Go to the next stage without waiting for the gates
    Promote {
        #[command(flatten)]
        step: Step,
        /// Go to every instance
        #[arg(long)]
        all: bool,
    },
    /// Let someone else's version go ahead
    Approve {
        service: Name,
        /// The version that you have read
        version: u64,
        #[command(flatten)]
        because: Because,
    },
    /// Drop a version that awaits approval
    Withdraw(Step),
}

#[derive(Args)]
pub struct Which {
    service: Name,
    /// The latest if left out
    version: Option<u64>,
}

#[derive(Args)]
pub struct Because {
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

#[derive(Args)]
pub struct Step {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    because: Because,
}

#[derive(Args)]
pub struct RollBack {
    service: Name,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Reason,
    /// A version that was once stable. If left out, a rollout under way ends, or else the version before returns
    #[arg(long, value_name = "VERSION")]
    to: Option<u64>,
    #[command(flatten)]
    wait: Wait,
}

impl Which {
    async fn version(&self, client: &Client) -> Outcome<u64> {
        if let Some(version) = self.version {
            return Ok(version);
        }
        let page: Page<VersionSummary> = client.get(&client.in_service(&self.service, "/versions")).await?;
        let latest = page.items.iter().find(|it| it.has_rollout).map(|it| it.version);
        latest.ok_or_else(|| Failure::Failed(format!("{} has had no rollout lately", self.service)))
    }
}

fn path(client: &Client, service: &Name, version: u64) -> String {
    client.in_service(service, &format!("/rollouts/{version}"))
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        let why = |because: Because| json!(Why { reason: because.reason });
        let (which, verb, body) = match self {
            Self::Status { which, wait } => return status(client, &which, &wait).await,
            Self::Pause(Step { which, because }) => (which, "pause", why(because)),
            Self::Resume(Step { which, because }) => (which, "resume", why(because)),
            Self::Withdraw(Step { which, because }) => (which, "withdraw", why(because)),
            Self::Approve { service, version, because } => {
                (Which { service, version: Some(version) }, "approve", why(because))
            }
            Self::Promote { step: Step { which, because }, all } => {
                (which, "promote", json!(Promote { reason: because.reason, all, passed: None }))
            }
        };
        let path = format!("{}/{verb}", path(client, &which.service, which.version(client).await?));
        let rollout: Rollout = client.write(Method::POST, &path, &body).await?;
        if client.json { output::json(&rollout) } else { output::line(&headline(&rollout)) }
    }
}

fn headline(it: &Rollout) -> String {
    let stage = it.stage().map(|stage| format!(", {stage}")).unwrap_or_default();
    format!("{} v{}: {}{stage}. {}", it.service, it.version, it.state.title().to_lowercase(), it.why)
}

async fn status(client: &Client, which: &Which, wait: &Wait) -> Outcome {
    let (service, version) = (&which.service, which.version(client).await?);
    if wait.wait {
        let (rollout, receipt) = follow(client, wait, service, version).await?;
        if client.json {
            output::json(&rollout)?;
        }
        return if rollout.state == RolloutState::Complete {
            wait.verdict(&receipt)
        } else {
            Err(Failure::Incomplete)
        };
    }
    let it: Rollout = client.get(&path(client, service, version)).await?;
    if client.json {
        return output::json(&it);
    }
    output::line(&headline(&it))?;
    output::line(&format!("By {}: {}", it.source.name, it.reason))?;
    output::line(&it.terms())?;
    output::line("")?;
    policy::changes(&it.changes)?;
    if let Some(progress) = &it.progress {
        output::line("")?;
        output::line(&format!(
            "Canaries: {}.",
            Vec::from_iter(it.canaries.iter().map(Name::as_str)).join(", ")
        ))?;
        output::line(&format!("{}. {}", progress.sentence(), progress.basis.words()))?;
        gates(it.gates.iter())?;
    }
    unshown(&it)
}

fn gates<'a>(gates: impl Iterator<Item = &'a api::Gate>) -> Outcome {
    let rows: Vec<_> = gates
        .map(|it| [it.title(), it.canary.words(), it.reference.words(), it.verdict.title().into()])
        .collect();
    if rows.is_empty() { Ok(()) } else { output::table(["GATE", "CANARIES", "REFERENCE", "VERDICT"], rows) }
}

fn unshown(it: &Rollout) -> Outcome {
    it.unshown.iter().try_for_each(|line| output::line(&format!("  Not tested by the canaries: {line}.")))
}

/// Shows progress until the rollout ends or pauses, and then follows the receipt of its end.
pub async fn follow(
    client: &Client,
    wait: &Wait,
    service: &Name,
    version: u64,
) -> Outcome<(Rollout, Option<Receipt>)> {
    let say = |line: &str| if client.json { Ok(()) } else { output::line(line) };
    let (began, mut heard, mut said) = (Instant::now(), Instant::now(), None);
    let it = loop {
        let is_late = wait.is_late(began);
        match client.get::<Rollout>(&path(client, service, version)).await {
            Ok(it) if is_late || it.state > RolloutState::Running => break it,
            Ok(it) => {
                heard = Instant::now();
                let place = (it.state, it.passed, it.progress.as_ref().map(|progress| progress.looks));
                if said.is_none_or(|(last, at): (_, Instant)| last != place || at.elapsed() >= REMINDER) {
                    let progress = it.progress.as_ref().map(|it| format!(" {}.", it.sentence()));
                    say(&(headline(&it) + &progress.unwrap_or_default()))?;
                    said = Some((place, heard));
                }
            }
            Err(Failure::Refused(problem)) if problem.status < 500 => return Err(Failure::Refused(problem)),
            Err(failure) if is_late || heard.elapsed() >= LONGEST_ABSENCE => return Err(failure),
            Err(_) => {}
        }
        sleep(POLL).await;
    };
    say(&headline(&it))?;
    if it.state <= RolloutState::Running {
        wait.say_that_time_is_up();
    }
    let mut receipt = match it.revision.filter(|_| !it.state.is_open()) {
        Some(revision) => {
            Some(client.get(&client.in_service(service, &format!("/receipts/{revision}"))).await?)
        }
        None => None,
    };
    wait.follow(client, &mut receipt).await;
    if !client.json {
        receipt.iter().try_for_each(|receipt| wait.describe(receipt))?;
        gates(it.gates.iter().filter(|gate| gate.verdict < Verdict::NoData))?;
        unshown(&it)?;
    }
    Ok((it, receipt))
}

impl RollBack {
    pub async fn run(self, client: &Client) -> Outcome {
        let wanted = api::RollBack { reason: self.reason, to: self.to, from: None };
        let mut done: RolledBack =
            client.write(Method::POST, &client.in_service(&self.service, "/rollback"), &wanted).await?;
        self.wait.follow(client, &mut done.receipt).await;
        if client.json {
            output::json(&done)?;
        } else {
            output::line(&done.outcome)?;
            done.receipt.iter().try_for_each(|receipt| self.wait.describe(receipt))?;
        }
        self.wait.verdict(&done.receipt)
    }
}
