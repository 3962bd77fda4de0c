//! `fusebox release`, at once or in steps.

use std::time::Duration;

use clap::Args;
use fusebox_api::{Done, Flip, ReleaseOverride, Service, StepDown, Switch, Why, plan::Period};
use fusebox_host::clock::now;
use fusebox_shared::lever::Position;
use reqwest::Method;
use tokio::time::{Instant, sleep};

use crate::{Failure, Outcome, client::Client, flip, output};

#[derive(Args)]
#[group(skip)]
pub struct Release {
    #[command(flatten)]
    at_once: flip::Release,
    /// Go through those of 75, 50, 25 and 0% that are below its share, watching each for this long, and go back if the trouble returns
    #[arg(long, value_name = "DURATION")]
    step_every: Option<Period>,
    /// Stop a stepped release where it is
    #[arg(long, conflicts_with_all = ["step_every", "wait"])]
    stop_steps: bool,
    /// Take SWITCH as the id of one override, of any kind, and end only that
    #[arg(long, conflicts_with_all = ["step_every", "stop_steps"])]
    id: bool,
}

impl Release {
    async fn end_one(&self, target: &flip::Target<'_>, client: &Client) -> Outcome {
        let id = &target.control.name;
        let path = client.in_service(target.service, &format!("/overrides/{id}/release"));
        let body = ReleaseOverride { reason: self.at_once.reason.clone(), version: None };
        let mut flip: Flip = client.write(Method::POST, &path, &body).await?;
        target.wait.follow(client, &mut flip.receipt).await;
        if client.json {
            output::json(&flip)?;
        } else {
            output::line(&format!(
                "Released override {id} of {} in {}.",
                target.service, client.environment
            ))?;
            for warning in &flip.warnings {
                output::note(&format!("  Warning: {warning}"));
            }
            if let Some(receipt) = &flip.receipt {
                target.wait.describe(receipt)?;
            }
        }
        target.wait.verdict(&flip.receipt)
    }

    pub async fn run(&self, target: &flip::Target<'_>, client: &Client) -> Outcome {
        if self.id {
            return self.end_one(target, client).await;
        }
        let (path, reason) =
            (client.in_service(target.service, &target.control.route("steps")), self.at_once.reason.clone());
        match self.step_every {
            None if !self.stop_steps => return target.release(client, &self.at_once).await,
            None => _ = client.write::<Done>(Method::DELETE, &path, &Why { reason }).await?,
            Some(every) => {
                let flip: Flip =
                    client.write(Method::POST, &path, &StepDown { every, reason, seen: None }).await?;
                for warning in &flip.warnings {
                    output::note(&format!("Warning: {warning}"));
                }
            }
        }
        let (began, mut shown) = (Instant::now(), None);
        loop {
            let service: Service = client.get(&client.in_service(target.service, "")).await?;
            let switch = service.switches.into_iter().find(|it| it.name == target.control.name);
            let Some(switch @ Switch { position, stepping, .. }) = &switch else { return Ok(()) };
            let goes_on = stepping.as_ref().is_some_and(|it| !it.gone_back);
            let is_late = goes_on && target.wait.is_late(began);
            if !client.json && shown.replace(stepping.clone()).as_ref() != Some(stepping) {
                let steps =
                    stepping.as_ref().map(|it| format!(" {}", it.sentence(now()))).unwrap_or_default();
                output::line(&format!("{} / {} is {position}.{steps}", target.service, target.control))?;
            }
            if is_late {
                target.wait.say_that_time_is_up();
            }
            if !target.wait.wait || is_late || !goes_on {
                client.json.then(|| output::json(switch)).transpose()?;
                let is_done = stepping.is_none() && *position == Position::NORMAL;
                return if target.wait.wait && !is_done { Err(Failure::Incomplete) } else { Ok(()) };
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}
