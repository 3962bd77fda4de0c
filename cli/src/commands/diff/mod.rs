//! `fusebox diff` and `fusebox apply --dry-run` show what applying policy files would change.

mod markdown;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use fusebox_api::{Apply, PlannedEffect, Preview};
use fusebox_shared::{
    Name,
    policy::{ParsedPolicy, PolicyFile},
    text::Reason,
};
use serde::Serialize;
use serde_json::json;

use super::{
    policy::{print_changes, print_text_diff},
    rehearse::Live,
};
use crate::{Failure, Outcome, client::Client, input, output};

/// A rehearsal takes seconds for each service, so only this many are rehearsed.
const MAX_REHEARSED: usize = 10;

#[derive(Args)]
pub struct SourceFlags {
    /// The repository that the files come from. A service that someone has changed by hand since its
    /// last apply from there is then left alone
    #[arg(long, value_name = "REPOSITORY")]
    source: Option<String>,
    /// The commit that the files come from, which each new version records
    #[arg(long, requires = "source")]
    commit: Option<String>,
    /// Replace changes that were made by hand, or by another repository
    #[arg(long, requires = "source")]
    overwrite: bool,
    /// Retire the services that this repository applied before, and that the files no longer have
    #[arg(long, requires = "source")]
    prune: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Markdown,
}

#[derive(Args)]
pub struct Diff {
    /// Policy files in YAML or JSON, or folders of them. Use - for standard input
    #[arg(value_name = "FILE|DIR", required = true)]
    files: Vec<PathBuf>,
    /// Markdown suits a comment on a pull request
    #[arg(long, default_value = "text")]
    format: Format,
    /// Also rehearse each changed service in every scenario, against its live policy and traffic
    #[arg(long)]
    rehearse: bool,
    #[command(flatten)]
    source: SourceFlags,
}

/// What the rehearsal says of one service.
#[derive(Serialize)]
struct Rehearsed {
    service: Name,
    /// Each scenario's name and verdict.
    verdicts: Vec<(&'static str, String)>,
    /// Why it was not rehearsed, if it was not.
    skipped: Option<String>,
}

impl SourceFlags {
    pub fn read_files(&self, paths: &[PathBuf]) -> Outcome<Vec<PolicyFile>> {
        let files = input::read_files(paths)?;
        for folder in paths.iter().filter(|path| self.prune && path.is_dir()) {
            input::refuse_empty_subfolders(folder)?;
        }
        Ok(files)
    }

    pub fn request(self, files: Vec<PolicyFile>, reason: Reason) -> Apply {
        let Self {
            source,
            commit,
            overwrite,
            prune,
        } = self;
        Apply {
            source,
            commit,
            overwrite,
            prune,
            ..Apply::new(files, reason)
        }
    }
}

impl Diff {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self.compare(client).await {
            Ok(preview) if preview.services.is_empty() => Ok(()),
            Ok(_) => Err(Failure::Incomplete),
            Err(failure) => Err(Failure::NotCompared(Box::new(failure))),
        }
    }

    async fn compare(self, client: &Client) -> Outcome<Preview> {
        let files = self.source.read_files(&self.files)?;
        let documents = input::parse_policies(&files)?;
        let request = self
            .source
            .request(files, "A preview".parse().map_err(Failure::Usage)?);
        let preview: Preview = client
            .ask(&client.environment_path("/policies/diff"), &request)
            .await?;
        let rehearsed = if self.rehearse {
            rehearse(client, &documents, &preview).await?
        } else {
            Vec::new()
        };
        if client.json {
            let mut answer = json!(preview);
            answer["rehearsals"] = json!(rehearsed);
            output::json(&answer)?;
        } else if self.format == Format::Markdown {
            output::file(&markdown::of(&preview, &rehearsed, &client.environment))?;
        } else {
            print(&preview, &rehearsed, &client.environment)?;
        }
        Ok(preview)
    }
}

async fn rehearse(
    client: &Client,
    documents: &[ParsedPolicy],
    preview: &Preview,
) -> Outcome<Vec<Rehearsed>> {
    let live = Live::fetch(client).await?;
    let mut all = Vec::new();
    for planned in &preview.services {
        if planned.effect != PlannedEffect::Change || planned.changes.is_empty() {
            continue;
        }
        let outcome = if all.len() < MAX_REHEARSED {
            live.verdicts(client, documents, &planned.service).await?
        } else {
            Err(format!("only the first {MAX_REHEARSED} services are"))
        };
        all.push(Rehearsed {
            service: planned.service.clone(),
            skipped: outcome.as_ref().err().cloned(),
            verdicts: outcome.unwrap_or_default(),
        });
    }
    Ok(all)
}

/// Fails if the apply would fail, for all its services or for some.
pub(super) async fn dry_run(client: &Client, request: &Apply) -> Outcome {
    let preview: Preview = client
        .ask(&client.environment_path("/policies/dry-run"), request)
        .await?;
    if client.json {
        output::json(&preview)?;
    } else {
        print(&preview, &[], &client.environment)?;
        output::line("This was a dry run, so nothing was written.")?;
    }
    if preview
        .services
        .iter()
        .any(|planned| planned.obstacle.is_some())
    {
        return Err(Failure::Incomplete);
    }
    Ok(())
}

fn print(preview: &Preview, rehearsed: &[Rehearsed], environment: &str) -> Outcome {
    for planned in &preview.services {
        output::line(&planned.sentence())?;
        if let Some(obstacle) = &planned.obstacle {
            output::line(&format!("  Not now: {obstacle}"))?;
        }
        if let Some(warning) = &planned.warning {
            output::line(&format!("  Warning: {warning}"))?;
        }
        if !planned.changes.is_empty() || !planned.text_diff.is_empty() {
            print_changes(&planned.changes)?;
            print_text_diff(&planned.text_diff)?;
        }
        for Rehearsed {
            verdicts, skipped, ..
        } in rehearsed
            .iter()
            .filter(|one| one.service == planned.service)
        {
            for (scenario, verdict) in verdicts {
                output::line(&format!("  Rehearsed {scenario}: {verdict}"))?;
            }
            if let Some(why) = skipped {
                output::line(&format!("  Not rehearsed: {why}"))?;
            }
        }
        output::blank_line()?;
    }
    for finding in preview.new_findings() {
        output::line(&finding.to_string())?;
    }
    output::line(&preview.summary(environment))
}
