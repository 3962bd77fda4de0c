//! `fusebox status` shows what is failing and what is engaged, in an environment or in one service.

mod environment;
mod incidents;
mod overrides;
mod service;

use clap::Args;
use fusebox_api::ServiceSummary;
use fusebox_shared::Name;

use crate::{
    client::Client,
    failure::{Failure, Outcome},
    output,
};

#[derive(Args)]
pub struct Status {
    /// Show this service in detail, with its switches, calls, SLOs and instances [default: a
    /// summary of every service]
    service: Option<Name>,
}

impl Status {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match &self.service {
            None => environment::show(client).await?,
            Some(name) => service::show(client, name).await?,
        }
        // A script does not read warnings, and it must not mistake an old state for the current
        // one.
        if client.has_stale_answer() {
            Err(Failure::Incomplete)
        } else {
            Ok(())
        }
    }
}

/// Describes a service's stable policy version, and its rollout if it has one.
fn describe_policy(service: &ServiceSummary) -> String {
    let stable = service
        .policy_version
        .map_or("none".into(), |version| format!("v{version}"));
    match &service.rollout {
        Some(rollout) => format!("{stable} ({})", rollout.sentence()),
        None => stable,
    }
}

/// Explains why a service is in its current state.
fn describe_health(service: &ServiceSummary) -> String {
    let mut text = service.health.sentence(output::to_the_second);
    if service.health.observed_only {
        text += " Observed only.";
    }
    text
}
