//! `fusebox target` manages the Prometheus endpoints that the server scrapes.

use std::{path::PathBuf, time::Duration};

use clap::Subcommand;
use fusebox_api::{Done, NewTarget, Target, Why};
use fusebox_shared::{Name, text::Reason, time::humanize};
use reqwest::Method;

use crate::{client::Client, failure::Outcome, input, output};

#[derive(Subcommand)]
pub enum Command {
    /// Start scraping the Prometheus endpoint of one instance of a service
    Add {
        /// The name of the service that the metrics belong to
        service: Name,
        /// The URL of the endpoint, such as http://checkout-1:8080/metrics
        #[arg(value_name = "URL")]
        address: String,
        /// How often to scrape it, from 5s to 1m
        #[arg(long, value_name = "DURATION", default_value = "15s")]
        interval: String,
        /// The user name for basic authentication. The password comes from --secret-file
        #[arg(long)]
        username: Option<String>,
        /// A file that holds a bearer token or, with --username, the password. Use - for standard
        /// input
        #[arg(long, value_name = "FILE")]
        secret_file: Option<PathBuf>,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
    /// List the targets, with their health and any lines of theirs that could not be read
    List,
    /// Stop scraping a target
    Remove {
        /// The id of the target, as `fusebox target list` shows it
        id: Name,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let path = client.environment_path("/targets");
        match self {
            Self::Add {
                service,
                address,
                interval,
                username,
                secret_file,
                reason,
            } => {
                // An editor may have added a byte order mark or a line break to the file.
                let secret = input::secret(secret_file.as_deref())?.map(|text| {
                    text.trim_start_matches('\u{feff}')
                        .trim_matches(['\r', '\n'])
                        .into()
                });
                let body = NewTarget {
                    service,
                    url: address,
                    interval: Some(interval),
                    username,
                    secret,
                    reason,
                };
                let target: Target = client.post(&path, &body).await?;
                let text = format!(
                    "Added target {}: {} for {}.",
                    target.id, target.health.instance, target.service
                );
                output::json_or_line(client.json, &target, &text)
            }
            Self::List => {
                let targets: Vec<Target> = client.get_all(&path).await?;
                if client.json {
                    output::json(&targets)
                } else {
                    print_targets(&targets)
                }
            }
            Self::Remove { id, reason } => {
                let done: Done = client
                    .write(Method::DELETE, &format!("{path}/{id}"), &Why { reason })
                    .await?;
                output::json_or_line(client.json, &done, &format!("Removed target {id}."))
            }
        }
    }
}

fn print_targets(targets: &[Target]) -> Outcome {
    if targets.is_empty() {
        return output::line("Nothing is scraped. Add a target with fusebox target add.");
    }
    let rows = targets.iter().map(|target| {
        [
            target.id.clone(),
            target.service.to_string(),
            target.url.clone(),
            humanize(Duration::from_millis(target.interval_ms)),
            target.health.state.title().to_lowercase(),
            target.health.sentence(),
        ]
    });
    output::table(["ID", "SERVICE", "URL", "EVERY", "STATE", "DETAIL"], rows)?;
    for target in targets {
        for line in &target.unreadable_lines {
            output::line(&format!(
                "{}: line {} is unreadable: {}",
                target.id, line.number, line.text
            ))?;
        }
    }
    Ok(())
}
