//! Lists the commands that talk to a server, and runs the one that the user chose.
//!
//! The doc comments on commands and flags in these modules are their `--help` text. To add a
//! command, write a module for it, and add it to [`ClientCommand`] and [`run_client`].

mod apply;
mod audience;
mod audit;
mod bulk;
mod conflict;
mod destination;
mod diff;
mod export;
mod grant;
mod handoff;
pub mod import;
pub mod lint;
mod overrides;
mod policy;
pub mod rehearse;
mod rollback;
mod rollout;
mod rule;
mod service;
mod status;
mod switches;
mod target;
mod team;
mod timeline;
mod token;

use clap::Subcommand;
use fusebox_shared::{Name, protocol::Snapshot};
use overrides::{dependency, priority, release, switch};

use crate::{
    client::{Client, Connection},
    failure::Outcome,
    output,
};

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Save policy files as new versions, and roll them out
    Apply(apply::Apply),
    /// Show what applying policy files would change. Exit with 0 if nothing differs, 1 if something
    /// does, and 2 if they could not be compared
    Diff(diff::Diff),
    /// Write the live policies into a folder
    Export {
        /// The folder. A service that it already has stays in its own file
        #[arg(value_name = "DIR")]
        folder: std::path::PathBuf,
        /// Write only the services that the folder already has
        #[arg(long)]
        existing: bool,
    },
    /// Retire, restore or rename a service
    #[command(subcommand)]
    Service(service::Command),
    /// Follow, pause, resume, promote, approve or withdraw a rollout
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Return a service to an earlier policy, on every instance at once
    Rollback(rollback::Rollback),
    /// List, show and compare the versions of a service's policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// Engage a brownout or a kill switch, which degrades or stops its feature
    Engage(switch::Engage),
    /// Change how long a switch stays engaged, or how much traffic it degrades
    #[command(visible_alias = "extend")]
    Change(switch::Change),
    /// Return a switch to normal, at once or in steps
    Release(release::Release),
    /// Engage the brownouts of several services together, or undo that
    #[command(subcommand)]
    Bulk(bulk::Command),
    /// Force a dependency's circuit breaker open or closed, on every instance
    #[command(subcommand)]
    Breaker(dependency::Breaker),
    /// Stop retrying and hedging calls to a dependency
    #[command(subcommand)]
    Retries(dependency::Retries),
    /// Refuse a service's less important inbound requests
    #[command(subcommand)]
    Priority(priority::Command),
    /// Show what is failing and what is engaged, worst first
    Status(status::Status),
    /// List every switch, with its state, its cost to users, and the relief of its last use
    Switches,
    /// Print the report of this shift as Markdown, add a note to it, or accept it
    Handoff(handoff::Handoff),
    /// Print what broke, who did what and whether it helped, as Markdown for a post-mortem
    Timeline(timeline::Timeline),
    /// Add a note to the timeline and the charts, such as a marker of a deploy
    Note(timeline::Note),
    /// List who changed what, oldest first
    Audit(audit::Audit),
    /// Print a service's current policy and overrides, as a bootstrap file for its agents
    Snapshot {
        /// The name of the service
        service: Name,
    },
    /// Choose between the agents' state and the database's, when they differ after a restore
    #[command(subcommand)]
    Conflict(conflict::Command),
    /// Add, list and remove the Prometheus endpoints that the server scrapes
    #[command(subcommand)]
    Target(target::Command),
    /// Add, list and remove the rules by which an alert engages a brownout
    #[command(subcommand)]
    Rule(rule::Command),
    /// Add, list, test and remove the webhooks that the server sends notices to
    #[command(subcommand)]
    Destination(destination::Command),
    /// Create, list and delete teams, and add and remove their members
    #[command(subcommand)]
    Team(team::Command),
    /// Give a user or a group a role for one service or one environment, and list every grant
    #[command(subcommand)]
    Grant(grant::Command),
    /// Create, list, revoke and review API tokens
    #[command(subcommand)]
    Token(token::Command),
}

/// Runs one command against the server that `connection` names.
pub async fn run_client(command: ClientCommand, connection: Connection) -> Outcome {
    let client = &Client::new(&connection)?;
    match command {
        ClientCommand::Apply(command) => command.run(client).await,
        ClientCommand::Diff(command) => command.run(client).await,
        ClientCommand::Export { folder, existing } => export::run(client, &folder, existing).await,
        ClientCommand::Service(command) => command.run(client).await,
        ClientCommand::Timeline(command) => command.run(client).await,
        ClientCommand::Note(command) => command.run(client).await,
        ClientCommand::Audit(command) => command.run(client).await,
        ClientCommand::Rollout(command) => command.run(client).await,
        ClientCommand::Rollback(command) => command.run(client).await,
        ClientCommand::Policy(command) => command.run(client).await,
        ClientCommand::Engage(command) => command.run(client).await,
        ClientCommand::Change(command) => command.run(client).await,
        ClientCommand::Release(command) => command.run(client).await,
        ClientCommand::Bulk(command) => command.run(client).await,
        ClientCommand::Breaker(command) => command.run(client).await,
        ClientCommand::Retries(command) => command.run(client).await,
        ClientCommand::Priority(command) => command.run(client).await,
        ClientCommand::Status(command) => command.run(client).await,
        ClientCommand::Switches => switches::list(client).await,
        ClientCommand::Handoff(command) => command.run(client).await,
        ClientCommand::Snapshot { service } => {
            let snapshot: Snapshot = client
                .get(&client.service_path(&service, "/snapshot"))
                .await?;
            output::json(&snapshot)
        }
        ClientCommand::Conflict(command) => command.run(client).await,
        ClientCommand::Target(command) => command.run(client).await,
        ClientCommand::Rule(command) => command.run(client).await,
        ClientCommand::Destination(command) => command.run(client).await,
        ClientCommand::Team(command) => command.run(client).await,
        ClientCommand::Grant(command) => command.run(client).await,
        ClientCommand::Token(command) => command.run(client).await,
    }
}
