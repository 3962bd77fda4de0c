//! Runs `backup`, `restore` and `reset-admin`. They open the database itself, so they work while no
//! server is running.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use fusebox_cli::{Failure, Outcome, output};
use fusebox_control::commands::reset_admin::reset_admin;
use fusebox_domain::access::withdrawals::Names;
use fusebox_shared::{Name, text::count};
use fusebox_store::DatabaseUrl;
use serde_json::json;

use super::failed;
use crate::{
    backup,
    backup::{Access, Summary},
};

const DEFAULT_DATABASE: &str = "sqlite://fusebox.db";

#[derive(Args)]
pub struct Database {
    /// The database, as sqlite://FILE or postgres://USER@HOST/NAME
    #[arg(
        long,
        value_name = "URL",
        env = "FUSEBOX_DATABASE",
        hide_env_values = true
    )]
    #[arg(default_value = DEFAULT_DATABASE)]
    database: String,
}

#[derive(Subcommand)]
pub enum Command {
    /// Back up the database to a file. Servers can keep running meanwhile
    Backup {
        /// The file to write. Use - for standard output
        file: PathBuf,
        /// Include the traffic history that charts and SLOs are drawn from
        #[arg(long)]
        history: bool,
        #[command(flatten)]
        database: Database,
    },
    /// Restore a backup into an empty SQLite or PostgreSQL database
    Restore {
        /// The backup to read. Use - for standard input
        file: PathBuf,
        /// The database that this one replaces. Access that was revoked there stays revoked
        /// [default: look for it in the usual places]
        #[arg(long, value_name = "URL")]
        replaces: Option<String>,
        #[command(flatten)]
        database: Database,
    },
    /// Make a local user an admin with a new password. Only the password goes to standard output
    ResetAdmin {
        /// The user's name. The user is created if they do not exist
        name: Name,
        #[command(flatten)]
        database: Database,
    },
}

impl Database {
    /// Parses the URL. Clap does not do this, because its error would print the password.
    pub fn place(&self) -> Outcome<DatabaseUrl> {
        self.database.trim().parse().map_err(Failure::Usage)
    }
}

fn describe_contents(Summary { rows, history, .. }: &Summary) -> String {
    format!(
        "{}, {} history",
        count(*rows, "row"),
        if *history { "with" } else { "without" }
    )
}

/// Returns the database that commands in this shell use when they are given none.
fn default_database() -> Option<DatabaseUrl> {
    let url = std::env::var("FUSEBOX_DATABASE").unwrap_or_else(|_| DEFAULT_DATABASE.into());
    url.trim().parse().ok()
}

fn print_names(heading: &str, names: &Names) -> Outcome {
    if names.is_empty() {
        return Ok(());
    }
    output::line(heading)?;
    for user in &names.users {
        output::line(&format!("  user {user}"))?;
    }
    for token in &names.tokens {
        output::line(&format!("  token {token}"))?;
    }
    Ok(())
}

fn print_access(access: &Access) -> Outcome {
    if let Some(store) = &access.compared_with {
        output::line(&format!("Kept the revocations of {store}."))?;
    } else if !access.to_review.is_empty() {
        output::line(
            "The store that this one replaces was not found, so its revocations are not known.",
        )?;
    }
    print_names(
        "These stay revoked, disabled or demoted, or keep their newer password:",
        &access.withdrawn,
    )?;
    print_names(
        "These have access again, even if it was taken away after the backup:",
        &access.to_review,
    )?;
    if !access.to_review.is_empty() {
        output::line(
            "The dashboard asks an admin to review them, and fusebox token review lists them again.",
        )?;
    }
    Ok(())
}

impl Command {
    pub async fn run(self, json: bool) -> Outcome {
        match self {
            Self::Backup {
                file,
                history,
                database,
            } => {
                let summary = backup::back_up(&database.place()?, &file, history)
                    .await
                    .map_err(failed)?;
                if file.as_os_str() == "-" {
                    // The backup itself has gone to standard output.
                    Ok(())
                } else if json {
                    output::json(&summary)
                } else {
                    output::line(&format!(
                        "Backed up {}, to {}.",
                        describe_contents(&summary),
                        file.display()
                    ))
                }
            }
            Self::Restore {
                file,
                replaces,
                database,
            } => {
                let place = database.place()?;
                let replaces = replaces
                    .map(|url| url.trim().parse())
                    .transpose()
                    .map_err(Failure::Usage)?;
                let restored = backup::restore(&place, &file, replaces, default_database())
                    .await
                    .map_err(failed)?;
                if json {
                    return output::json(&restored);
                }
                output::line(&format!(
                    "Restored {}, as of {}, to {place}.",
                    describe_contents(&restored.summary),
                    restored.summary.made_at
                ))?;
                print_access(&restored.access)?;
                output::line(
                    "Agents keep what they have. Start the server, and see fusebox status for conflicts.",
                )
            }
            Self::ResetAdmin { name, database } => {
                let name = name.to_lowercase();
                let password = reset_admin(database.place()?, name.clone())
                    .await
                    .map_err(failed)?;
                output::note(&format!(
                    "{name} is an admin, with this password. Change it under Account."
                ));
                if json {
                    output::json(&json!({ "name": name, "password": password }))
                } else {
                    output::line(&password)
                }
            }
        }
    }
}
