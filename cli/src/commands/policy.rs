//! `fusebox policy`: reading a service's versions.

use clap::Subcommand;
use fusebox_api::{Diff, Effective, ServiceSummary, Version, VersionSummary};
use fusebox_shared::{
    Name, Time, policy,
    policy::settings::{FieldChange, Setting},
    text::clipped,
};

use crate::{Failure, Outcome, client::Client, output};

#[derive(Subcommand)]
pub enum Command {
    /// List every version, with its author, its reason and its fate
    History { service: Name },
    /// Print a version as it was written
    Show {
        service: Name,
        /// The stable one if left out
        version: Option<u64>,
    },
    /// Show the fields in which two versions differ
    Diff { service: Name, from: u64, to: u64 },
    /// Show every setting that one instance runs, defaults included
    Effective { service: Name, instance: Name },
    /// Print the JSON Schema of a policy; needs no server
    Schema,
}

pub fn changes(changes: &[FieldChange]) -> Outcome {
    let value = |value: &Option<String>| value.as_deref().map_or("–".into(), |value| clipped(value, 60));
    match changes {
        [] => output::line("No setting differs."),
        _ => output::table(
            ["FIELD", "BEFORE", "AFTER"],
            changes.iter().map(|it| [it.field.clone(), value(&it.before), value(&it.after)]),
        ),
    }
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Schema => output::json(&policy::schema()),
            Self::History { service } => history(client, &service).await,
            Self::Show { service, version } => show(client, &service, version).await,
            Self::Diff { service, from, to } => {
                let diff: Diff =
                    client.get(&client.in_service(&service, &format!("/diff?from={from}&to={to}"))).await?;
                if client.json { output::json(&diff) } else { changes(&diff.changes) }
            }
            Self::Effective { service, instance } => {
                let path = client.in_service(&service, &format!("/instances/{instance}/policy"));
                let it: Effective = client.get(&path).await?;
                if client.json {
                    return output::json(&it);
                }
                output::line(&it.sentence())?;
                let row = |it: &Setting| [it.field.clone(), it.value.clone()];
                for (head, settings) in [("OVERRIDE", &it.above), ("FIELD", &it.settings)] {
                    if !settings.is_empty() {
                        output::line("")?;
                        output::table([head, "VALUE"], settings.iter().map(row))?;
                    }
                }
                Ok(())
            }
        }
    }
}

async fn history(client: &Client, service: &Name) -> Outcome {
    let versions: Vec<VersionSummary> = client.all(&client.in_service(service, "/versions")).await?;
    if client.json {
        return output::json(&versions);
    }
    let rows = versions.iter().map(|it| {
        let at = Time(it.created_at.0 - it.created_at.0 % 1000).to_string();
        [it.version.to_string(), it.fate.title().into(), at, it.source.name.clone(), clipped(&it.reason, 60)]
    });
    output::table(["VERSION", "FATE", "WRITTEN", "BY", "REASON"], rows)
}

async fn show(client: &Client, service: &Name, version: Option<u64>) -> Outcome {
    let version = match version {
        Some(version) => version,
        None => {
            let summary: ServiceSummary = client.get(&client.in_service(service, "")).await?;
            summary.policy_version.ok_or_else(|| Failure::Failed(format!("{service} has no policy")))?
        }
    };
    let version: Version = client.get(&client.in_service(service, &format!("/versions/{version}"))).await?;
    if client.json { output::json(&version) } else { output::file(&version.text) }
}
