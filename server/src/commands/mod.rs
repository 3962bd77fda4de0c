//! Parses the command line, and runs the command that it names.
//!
//! The commands that use only the public API are in `fusebox-cli`. The others are here, because
//! they need the server's own code.

mod database;
mod inspect;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, CommandFactory, Parser, Subcommand};
use fusebox_cli::{
    ClientCommand, Failure, Outcome, client::Connection, import, lint, output, rehearse, run_client,
};
use tokio::runtime::Builder;

#[derive(Parser)]
#[command(
    version,
    about = "A resilience control plane: policies, brownouts and kill switches."
)]
struct Cli {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the control plane and its dashboard
    Serve {
        #[command(flatten)]
        listen: Listen,
        #[command(flatten)]
        database: database::Database,
        #[command(flatten)]
        settings: Box<crate::serve::Settings>,
    },
    /// Try Fusebox with a small shop under load. It listens on loopback only, and keeps nothing
    Demo(Listen),
    /// Run an agent as a proxy beside a service that is written in any language
    Sidecar(Box<fusebox_sidecar::Settings>),
    /// Serve the agents of one cluster or region from a cache, even while the server is down
    Relay(Box<fusebox_relay::Settings>),
    /// Show what Fusebox would read from a service's Prometheus metrics. This needs no server
    Inspect {
        /// The file or URL that has the metrics. Use - for standard input
        #[arg(value_name = "FILE|URL")]
        source: String,
    },
    /// Check policy files as one call graph, and exit with 1 on any error or warning. This needs
    /// no server
    Lint {
        /// The policy files, in YAML or JSON, or folders of them. Use - for standard input
        #[arg(value_name = "FILE|DIR", required = true)]
        files: Vec<PathBuf>,
    },
    /// Simulate what policy files would do in an outage. This needs no server
    Rehearse(rehearse::Rehearse),
    /// Convert another library's settings to a policy, and print it. This needs no server
    #[command(subcommand)]
    Import(import::Command),
    #[command(flatten)]
    Client(ClientCommand),
    #[command(flatten)]
    Database(database::Command),
    /// Print a script that completes Fusebox's commands in a shell
    Completions {
        /// The shell that the script is for
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
struct Listen {
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420")]
    listen: String,
}

pub fn run() -> ExitCode {
    let Cli {
        connection,
        command,
    } = Cli::parse();
    let json = connection.json;
    let mut runtime = match command {
        // One thread is enough for one instance, and each call then stays on that thread.
        Command::Sidecar(_) => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    let runtime = runtime
        .enable_all()
        .build()
        .map_err(|error| Failure::Failed(format!("cannot start: {error}")));
    let outcome = runtime.and_then(|runtime| {
        let _log = fusebox_host::logging::FlushOnDrop;
        runtime.block_on(run_command(command, connection))
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => output::failure(&failure, json),
    }
}

fn failed(error: anyhow::Error) -> Failure {
    Failure::Failed(format!("{error:#}"))
}

async fn run_command(command: Command, connection: Connection) -> Outcome {
    fusebox_host::signals::survive_file_size_limit();
    match command {
        Command::Serve {
            listen,
            database,
            settings,
        } => crate::serve::serve(&listen.listen, database.place()?, *settings)
            .await
            .map_err(failed),
        Command::Database(command) => command.run(connection.json).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "fusebox", &mut script);
            output::file(&String::from_utf8_lossy(&script))
        }
        Command::Demo(Listen { listen }) => crate::demo::run(&listen).await.map_err(failed),
        Command::Sidecar(settings) => {
            let environment = connection.environment().to_owned();
            let mut agent =
                fusebox_agent::Agent::builder(settings.service.as_str()).url(connection.url);
            if let Some(token) = connection.token {
                agent = agent.token(token);
            }
            fusebox_sidecar::run(agent, &environment, *settings)
                .await
                .map_err(|error| match error {
                    fusebox_sidecar::Error::Usage(why) => Failure::Usage(why),
                    fusebox_sidecar::Error::Failed(error) => failed(error),
                })
        }
        Command::Relay(settings) => {
            let upstream = fusebox_relay::Upstream::new(
                &connection.url,
                connection.token.as_deref(),
                connection.environment(),
            );
            let upstream = upstream.map_err(|error| Failure::Usage(format!("{error:#}")))?;
            fusebox_relay::run(upstream, *settings)
                .await
                .map_err(failed)
        }
        Command::Inspect { source } => inspect::run(&source, connection.json).await,
        Command::Lint { files } => lint::run(&files, connection.json),
        Command::Rehearse(command) => command.run(connection).await,
        Command::Import(command) => command.run(connection.json),
        Command::Client(command) => run_client(command, connection).await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed() {
        Cli::command().debug_assert();
    }

    #[test]
    fn every_command_and_argument_has_help() {
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let name = command.get_name();
            assert!(command.get_about().is_some(), "{name} has no help");
            for argument in command.get_arguments() {
                assert!(
                    argument.get_help().is_some(),
                    "{} of {name} has no help",
                    argument.get_id()
                );
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
