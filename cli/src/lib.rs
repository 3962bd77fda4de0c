//! The command line. Client commands use the public API and nothing else.
//!
//! The exit status is 0 for done, 1 for refused, and 2 for bad usage or unreadable input.

pub mod client;
mod commands;
pub mod input;
pub mod output;
mod refusal;
mod wait;

use clap::Subcommand;
use client::{Client, Connection};
use commands::{
    apply, bulk, conflict, destination, handoff, overrides as flip, overrides::dependency as controls,
    overrides::release as steps, policy, rollout, rule, status, target, token,
};
pub use commands::{import, lint, rehearse};
use flip::{OnSwitch, WithShare};
use fusebox_api::Problem;
use fusebox_shared::{Name, lever::OverrideKind, protocol::Snapshot};

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Store policy files as new versions, and roll them out
    Apply(apply::Apply),
    /// Follow, pause, resume, promote and approve rollouts
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Return a service to an earlier policy, on every instance at once
    Rollback(rollout::RollBack),
    /// Read a service's policy versions
    #[command(subcommand)]
    Policy(policy::Command),
    /// Degrade a brownout or throw a kill switch
    Engage(OnSwitch<WithShare<flip::Terms>>),
    /// Change the share or the time of an engaged switch
    #[command(visible_alias = "extend")]
    Change(OnSwitch<WithShare<flip::Amendment>>),
    /// End every override on a switch, at once or in steps
    Release(OnSwitch<steps::Release>),
    /// Engage every brownout up to a tier in chosen services, or undo that
    #[command(subcommand)]
    Bulk(bulk::Command),
    /// Force a dependency's breaker open or closed, on every instance
    #[command(subcommand)]
    Breaker(controls::Breaker),
    /// Stop a dependency's retries and hedges
    #[command(subcommand)]
    Retries(controls::Retries),
    /// Shed inbound requests by priority
    #[command(subcommand)]
    Priority(controls::Priorities),
    /// Show what is failing and what is engaged, worst first
    Status { service: Option<Name> },
    /// Print the shift's report as Markdown; add a note to it, or accept it
    Handoff(handoff::Handoff),
    /// Print a service's snapshot, for use as an agent's bootstrap file
    Snapshot { service: Name },
    /// Settle what agents hold after the store has gone backwards
    #[command(subcommand)]
    Conflict(conflict::Command),
    /// Add, list and remove scrape targets
    #[command(subcommand)]
    Target(target::Command),
    /// Add, list and remove the rules by which an alert engages a brownout
    #[command(subcommand)]
    Rule(rule::Command),
    /// Add, list, test and remove the webhooks that notices go to
    #[command(subcommand)]
    Destination(destination::Command),
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(token::Command),
}

pub enum Failure {
    /// Bad usage or unreadable input.
    Usage(String),
    /// The server, or the checks that it would make, said no.
    Refused(Box<Problem>),
    /// Anything else, such as a server that cannot be reached.
    Failed(String),
    /// A receipt or a rollout did not complete, or lint found something, and that has been shown.
    Incomplete,
}

pub type Outcome<T = ()> = Result<T, Failure>;

pub async fn run_client(command: ClientCommand, connection: Connection) -> Outcome {
    let client = Client::new(connection)?;
    match command {
        ClientCommand::Apply(apply) => apply.run(&client).await,
        ClientCommand::Rollout(command) => command.run(&client).await,
        ClientCommand::Rollback(command) => command.run(&client).await,
        ClientCommand::Policy(command) => command.run(&client).await,
        ClientCommand::Engage(on) => {
            on.target().engage(&client, OverrideKind::Brownout, &on.how.rest, on.how.percent).await
        }
        ClientCommand::Change(on) => on.target().change(&client, &on.how.rest, on.how.percent).await,
        ClientCommand::Release(on) => on.how.run(&on.target(), &client).await,
        ClientCommand::Bulk(command) => command.run(&client).await,
        ClientCommand::Handoff(command) => command.run(&client).await,
        ClientCommand::Conflict(command) => command.run(&client).await,
        ClientCommand::Rule(command) => command.run(&client).await,
        ClientCommand::Destination(command) => command.run(&client).await,
        ClientCommand::Breaker(command) => command.run(&client).await,
        ClientCommand::Retries(command) => command.run(&client).await,
        ClientCommand::Priority(command) => command.run(&client).await,
        ClientCommand::Status { service } => {
            match service {
                None => status::environment(&client).await?,
                Some(service) => status::service(&client, &service).await?,
            }
            // A script reads no warning, and must not take an old picture for the present one.
            if client.has_stale_answer() { Err(Failure::Incomplete) } else { Ok(()) }
        }
        ClientCommand::Snapshot { service } => {
            output::json(&client.get::<Snapshot>(&client.in_service(&service, "/snapshot")).await?)
        }
        ClientCommand::Target(command) => command.run(&client).await,
        ClientCommand::Token(command) => command.run(&client).await,
    }
}
