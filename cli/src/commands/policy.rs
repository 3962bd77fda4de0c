//! `fusebox policy` lists, shows and compares the versions of a service's policy.

use clap::Subcommand;
use fusebox_api::{Diff, Effective, ServiceSummary, Version, VersionSummary};
use fusebox_shared::{
    Name,
    policy::{self, settings::FieldChange},
    text::truncate,
};

use crate::{
    client::Client,
    failure::{Failure, Outcome},
    output::{self, MAX_CELL_CHARS},
};

#[derive(Subcommand)]
pub enum Command {
    /// List every version, with its author, its reason and its status
    History {
        /// The name of the service
        service: Name,
    },
    /// Print a version exactly as it was written
    Show {
        /// The name of the service
        service: Name,
        /// The number of the version [default: the stable version]
        version: Option<u64>,
    },
    /// Show the settings that differ between two versions. If none does, show the lines that do
    Diff {
        /// The name of the service
        service: Name,
        /// The number of the version to show as BEFORE
        from: u64,
        /// The number of the version to show as AFTER
        to: u64,
    },
    /// Show every setting that one instance runs, including defaults and overrides
    Effective {
        /// The name of the service
        service: Name,
        /// The name of the instance, as `fusebox status SERVICE` lists it
        instance: Name,
    },
    /// Print the JSON Schema of a policy. This needs no server
    Schema,
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::History { service } => history(client, &service).await,
            Self::Show { service, version } => show(client, &service, version).await,
            Self::Diff { service, from, to } => {
                let diff: Diff = client
                    .get(&client.service_path(&service, &format!("/diff?from={from}&to={to}")))
                    .await?;
                if client.json {
                    return output::json(&diff);
                }
                print_changes(&diff.changes)?;
                if diff.changes.is_empty() {
                    print_text_diff(&diff.text_diff)?;
                }
                Ok(())
            }
            Self::Effective { service, instance } => effective(client, &service, &instance).await,
            Self::Schema => output::json(&policy::schema()),
        }
    }
}

async fn history(client: &Client, service: &Name) -> Outcome {
    let versions: Vec<VersionSummary> = client
        .get_all(&client.service_path(service, "/versions"))
        .await?;
    if client.json {
        return output::json(&versions);
    }
    let rows = versions.iter().map(|summary| {
        [
            summary.version.to_string(),
            summary.fate.title().into(),
            output::to_the_second(summary.created_at),
            summary.source.name.clone(),
            truncate(&summary.reason, MAX_CELL_CHARS),
            summary
                .provenance
                .as_ref()
                .map_or("–".into(), |provenance| provenance.in_words()),
        ]
    });
    output::table(
        ["VERSION", "STATUS", "WRITTEN", "BY", "REASON", "FROM"],
        rows,
    )
}

async fn show(client: &Client, service: &Name, number: Option<u64>) -> Outcome {
    let number = match number {
        Some(number) => number,
        None => {
            let summary: ServiceSummary = client.get(&client.service_path(service, "")).await?;
            summary
                .policy_version
                .ok_or_else(|| Failure::Failed(format!("{service} has no policy")))?
        }
    };
    let version: Version = client
        .get(&client.service_path(service, &format!("/versions/{number}")))
        .await?;
    if client.json {
        output::json(&version)
    } else {
        output::file(&version.text)
    }
}

async fn effective(client: &Client, service: &Name, instance: &Name) -> Outcome {
    let effective: Effective = client
        .get(&client.service_path(service, &format!("/instances/{instance}/policy")))
        .await?;
    if client.json {
        return output::json(&effective);
    }
    output::line(&effective.sentence())?;
    for (heading, settings) in [
        ("OVERRIDE", &effective.above),
        ("FIELD", &effective.settings),
    ] {
        if !settings.is_empty() {
            let rows = settings
                .iter()
                .map(|setting| [setting.field.clone(), setting.value.clone()]);
            output::blank_line()?;
            output::table([heading, "VALUE"], rows)?;
        }
    }
    Ok(())
}

pub fn print_text_diff(text_diff: &str) -> Outcome {
    if text_diff.is_empty() {
        return Ok(());
    }
    output::blank_line()?;
    output::file(text_diff)
}

pub fn print_changes(changes: &[FieldChange]) -> Outcome {
    if changes.is_empty() {
        return output::line("No setting differs.");
    }
    let cell = |value: &Option<String>| match value {
        Some(value) => truncate(value, MAX_CELL_CHARS),
        None => "–".into(),
    };
    let rows = changes.iter().map(|change| {
        [
            change.field.clone(),
            cell(&change.before),
            cell(&change.after),
        ]
    });
    output::table(["FIELD", "BEFORE", "AFTER"], rows)
}
