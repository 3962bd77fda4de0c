//! `fusebox release` ends the overrides on a switch, at once or in steps. It can also end a single
//! override of any kind by its id.

use std::time::Duration;

use clap::Args;
use fusebox_api::{
    Done, OverrideResult, ReleaseOverride, Service, StepDown, Switch, Why, plan::Period,
};
use fusebox_host::clock::now;
use fusebox_shared::control::ControlState;
use reqwest::Method;
use tokio::time::{Instant, sleep};

use super::{ReleaseFlags, ServiceControl, switch::SwitchArgs};
use crate::{
    client::Client,
    commands::audience::KeyFlag,
    failure::{Failure, Outcome},
    output,
    wait::Wait,
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Release {
    #[command(flatten)]
    switch: SwitchArgs,
    #[command(flatten)]
    flags: ReleaseFlags,
    #[command(flatten)]
    keys: KeyFlag,
    /// Lower a brownout to 75%, 50%, 25% and 0% in turn, and watch each step for this long. If the
    /// trouble returns, the brownout goes back up
    #[arg(long, value_name = "DURATION", conflicts_with_all = ["selector", "keys"])]
    step_every: Option<Period>,
    /// Stop a stepped release, and leave the brownout at its current percentage
    #[arg(long, conflicts_with_all = ["step_every", "wait", "selector", "keys"])]
    stop_steps: bool,
    /// Treat SWITCH as the id of one override, of any kind, and end only that override
    #[arg(long, conflicts_with_all = ["step_every", "stop_steps", "selector", "keys"])]
    id: bool,
    #[command(flatten)]
    wait: Wait,
}

impl Release {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let target = self.switch.control(client, &self.wait);
        let reason = self.flags.reason.clone();
        let steps_path = target.path(&target.control.route("steps"));
        if self.id {
            release_by_id(&target, &self.flags).await
        } else if let Some(every) = self.step_every {
            let result: OverrideResult = client
                .post(
                    &steps_path,
                    &StepDown {
                        every,
                        reason,
                        seen: None,
                    },
                )
                .await?;
            for warning in &result.warnings {
                output::note(&format!("Warning: {warning}"));
            }
            follow_steps(&target).await
        } else if self.stop_steps {
            client
                .write::<Done>(Method::DELETE, &steps_path, &Why { reason })
                .await?;
            follow_steps(&target).await
        } else {
            target.release(&self.flags, self.keys.keys()?).await
        }
    }
}

async fn release_by_id(target: &ServiceControl<'_>, flags: &ReleaseFlags) -> Outcome {
    let ServiceControl {
        client,
        service,
        control,
        wait,
    } = target;
    let id = &control.name;
    let body = ReleaseOverride {
        reason: flags.reason.clone(),
        version: None,
    };
    let mut result: OverrideResult = client
        .post(&target.path(&format!("/overrides/{id}/release")), &body)
        .await?;
    wait.refresh_receipts(client, &mut result.receipt).await;
    if client.json {
        output::json(&result)?;
    } else {
        output::line(&format!(
            "Released override {id} of {service} in {}.",
            client.environment
        ))?;
        for warning in &result.warnings {
            output::note(&format!("  Warning: {warning}"));
        }
        if let Some(receipt) = &result.receipt {
            wait.print_receipt(receipt)?;
        }
    }
    wait.require_applied(&result.receipt)
}

/// Prints the state of a stepped release. With `--wait`, it prints each change until the release
/// ends, and fails unless the switch is then back to normal.
async fn follow_steps(target: &ServiceControl<'_>) -> Outcome {
    let ServiceControl {
        client,
        control,
        wait,
        ..
    } = target;
    let began = Instant::now();
    let mut last_printed = None;
    let switch = loop {
        let service: Service = client.get(&target.path("")).await?;
        let Some(switch) = service
            .switches
            .into_iter()
            .find(|switch| switch.name == control.name)
        else {
            return Ok(());
        };
        if !client.json && last_printed.as_ref() != Some(&switch.stepping) {
            print_step(target, &switch)?;
            last_printed = Some(switch.stepping.clone());
        }
        let is_in_progress = switch
            .stepping
            .as_ref()
            .is_some_and(|steps| !steps.gone_back);
        if !wait.is_enabled || !is_in_progress {
            break switch;
        }
        if wait.has_timed_out(began) {
            wait.print_timed_out();
            break switch;
        }
        sleep(POLL_INTERVAL).await;
    };
    if client.json {
        output::json(&switch)?;
    }
    let is_released = switch.stepping.is_none() && switch.position == ControlState::NORMAL;
    if wait.is_enabled && !is_released {
        Err(Failure::Incomplete)
    } else {
        Ok(())
    }
}

fn print_step(target: &ServiceControl<'_>, switch: &Switch) -> Outcome {
    let mut text = format!(
        "{} / {} is {}.",
        target.service,
        target.control,
        switch.state()
    );
    if let Some(steps) = &switch.stepping {
        text += &format!(" {}", steps.sentence(now()));
    }
    output::line(&text)
}
