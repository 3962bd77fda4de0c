//! The commands that work on the database itself, and need no server.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use fusebox_shared::{Name, text::count};
use serde_json::json;

use super::{Failure, Outcome, failed, output};
use crate::{
    access::reset::reset_admin,
    backup::{self, Summary},
    store::Place,
};

#[derive(Args)]
pub struct Database {
    /// sqlite://FILE or postgres://USER@HOST/NAME
    #[arg(long, value_name = "URL", env = "FUSEBOX_DATABASE", hide_env_values = true)]
    #[arg(default_value = "sqlite://fusebox.db")]
    database: String,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write the database to a file, even while servers run on it
    Backup {
        /// - is standard output
        file: PathBuf,
        /// Take the history that charts and SLOs are drawn from, too
        #[arg(long)]
        history: bool,
        #[command(flatten)]
        database: Database,
    },
    /// Fill an empty database, of either engine, from a backup
    Restore {
        /// - is standard input
        file: PathBuf,
        #[command(flatten)]
        database: Database,
    },
    /// Make a local user an admin with a new password, and print that alone on standard output
    ResetAdmin {
        /// Created if there is no such user
        name: Name,
        #[command(flatten)]
        database: Database,
    },
}

impl Database {
    /// Parsed here, because a refusal by the flag's own parser would print the password.
    pub fn place(&self) -> Outcome<Place> {
        self.database.trim().parse().map_err(Failure::Usage)
    }
}

fn contents(Summary { rows, history, .. }: &Summary) -> String {
    format!("{}, {} history", count(*rows, "row"), if *history { "with" } else { "without" })
}

impl Command {
    pub async fn run(self, json: bool) -> Outcome {
        match self {
            Self::Backup { file, history, database } => {
                let summary = backup::back_up(&database.place()?, &file, history).await.map_err(failed)?;
                match json {
                    _ if file.as_os_str() == "-" => Ok(()),
                    true => output::json(&summary),
                    false => {
                        output::line(&format!("Backed up {}, to {}.", contents(&summary), file.display()))
                    }
                }
            }
            Self::Restore { file, database } => {
                let place = database.place()?;
                let summary = backup::restore(&place, &file).await.map_err(failed)?;
                if json {
                    return output::json(&summary);
                }
                output::line(&format!(
                    "Restored {}, as of {}, to {place}.",
                    contents(&summary),
                    summary.made_at
                ))?;
                output::line(
                    "Agents keep what they have. Start the server, and see fusebox status for conflicts.",
                )
            }
            Self::ResetAdmin { name, database } => {
                let name = name.to_lowercase();
                let password = reset_admin(database.place()?, name.clone()).await.map_err(failed)?;
                output::note(&format!("{name} is an admin, with this password. Change it under Account."));
                if json {
                    output::json(&json!({ "name": name, "password": password }))
                } else {
                    output::line(&password)
                }
            }
        }
    }
}
