//! `fusebox audit` lists the audit log, and can go on printing new entries as they are made.

use std::time::Duration;

use clap::Args;
use fusebox_api::{AuditEntry, Page, Service};
use fusebox_shared::{Name, Time};
use serde_json::json;
use tokio::time::sleep;

use crate::{Failure, Outcome, client::Client, input, output};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const PAGE_SIZE: usize = 100;
/// With no start and no limit, this many of the newest entries are listed.
const DEFAULT_LIMIT: usize = 100;

#[derive(Args)]
pub struct Audit {
    /// Only the changes to this service
    #[arg(long)]
    service: Option<Name>,
    /// Only the changes that this user, token or alert rule made
    #[arg(long, value_name = "NAME")]
    actor: Option<Name>,
    /// The start, as a time like 2027-01-31T04:10:00Z or as a duration before now, like 2h
    #[arg(long, value_name = "TIME", value_parser = input::time)]
    since: Option<Time>,
    /// The end [default: now]
    #[arg(long, value_name = "TIME", value_parser = input::time)]
    until: Option<Time>,
    /// List only the newest N entries [default: 100, or all of them with --since]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Go on printing new entries. With --json, each is one line
    #[arg(long, short, conflicts_with = "until")]
    follow: bool,
}

impl Audit {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let limit = self.limit.unwrap_or(if self.since.is_some() {
            usize::MAX
        } else {
            DEFAULT_LIMIT
        });
        let mut entries = self.newer_than(client, 0, limit.saturating_add(1)).await?;
        let mut last_id = entries.last().map_or(0, |entry| entry.id);
        if entries.len() > limit {
            entries.remove(0);
            output::note("There are older entries. To see them, use --since or --limit.");
        }
        if last_id == 0
            && client.is_environment_named
            && let Some(service) = &self.service
        {
            // This refuses a misspelt name, with a suggestion.
            client
                .get::<Service>(&client.service_path(service, ""))
                .await?;
        }
        if !self.follow {
            if client.json {
                return output::json(&entries);
            }
            if entries.is_empty() {
                output::note("No change matches.");
            }
        }

        let mut is_failing = false;
        loop {
            for entry in &entries {
                output::line(&if client.json {
                    json!(entry).to_string()
                } else {
                    line_of(entry)
                })?;
            }
            if !self.follow {
                return Ok(());
            }
            sleep(POLL_INTERVAL).await;
            let polled = self.newer_than(client, last_id, usize::MAX).await;
            let was_failing = std::mem::replace(&mut is_failing, polled.is_err());
            entries = match polled {
                Ok(entries) => entries,
                Err(Failure::Refused(problem)) if !matches!(problem.status, 429 | 500..) => {
                    return Err(Failure::Refused(problem));
                }
                Err(_) if was_failing => Vec::new(),
                Err(_) => {
                    output::note(
                        "The server cannot be read. This keeps trying, and will miss nothing.",
                    );
                    Vec::new()
                }
            };
            last_id = entries.last().map_or(last_id, |entry| entry.id);
        }
    }

    /// Returns up to `limit` of the newest entries whose ids are above `id`, oldest first.
    async fn newer_than(&self, client: &Client, id: u64, limit: usize) -> Outcome<Vec<AuditEntry>> {
        let mut entries = Vec::new();
        let mut cursor = None;
        loop {
            let query = [
                (
                    "environment",
                    client
                        .is_environment_named
                        .then(|| client.environment.to_string()),
                ),
                ("service", self.service.as_ref().map(Name::to_string)),
                ("source", self.actor.as_ref().map(Name::to_string)),
                ("since", self.since.map(|time| time.to_string())),
                ("until", self.until.map(|time| time.to_string())),
                ("limit", Some(PAGE_SIZE.to_string())),
                ("cursor", cursor),
            ];
            let page: Page<AuditEntry> = client.get_with("/audit", &query).await?;
            let has_reached_id = page.items.iter().any(|entry| entry.id <= id);
            entries.extend(page.items.into_iter().filter(|entry| entry.id > id));
            cursor = page.next;
            if cursor.is_none() || has_reached_id || entries.len() >= limit {
                entries.truncate(limit);
                entries.reverse();
                return Ok(entries);
            }
        }
    }
}

fn line_of(entry: &AuditEntry) -> String {
    let place = match (&entry.service, &entry.environment) {
        (Some(service), Some(environment)) => format!("{service} in {environment}: "),
        (None, Some(environment)) => format!("{environment}: "),
        (_, None) => String::new(),
    };
    let reason = entry
        .reason
        .as_ref()
        .map(|reason| format!(" “{reason}”"))
        .unwrap_or_default();
    format!(
        "{}  {place}{}{reason}",
        output::to_the_second(entry.at),
        entry.sentence()
    )
}
