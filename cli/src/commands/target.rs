//! `fusebox target`.

use std::{path::PathBuf, time::Duration};

use clap::Subcommand;
use fusebox_api::{Done, NewTarget, Target, Why};
use fusebox_shared::{Name, limits::MIB, text::Reason, time::spoken};
use reqwest::Method;

use crate::{Outcome, client::Client, input, output};

#[derive(Subcommand)]
pub enum Command {
    /// Scrape one instance's Prometheus endpoint for a service
    Add {
        service: Name,
        #[arg(value_name = "URL")]
        address: String,
        /// From 5s to 1m
        #[arg(long, value_name = "DURATION", default_value = "15s")]
        interval: String,
        /// For basic authentication, with the secret as its password
        #[arg(long)]
        username: Option<String>,
        /// A file with a bearer token, or with the password; - is standard input
        #[arg(long, value_name = "FILE")]
        secret_file: Option<PathBuf>,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
    /// List targets, with their health and unreadable lines
    List,
    /// Stop scraping a target
    Remove {
        /// As the list shows it
        id: Name,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
}

fn list(targets: &[Target]) -> Outcome {
    if targets.is_empty() {
        return output::line("Nothing is scraped. Add a target with fusebox target add.");
    }
    let row = |Target { id, service, url, interval_ms, health, .. }: &Target| {
        let (every, state) =
            (spoken(Duration::from_millis(*interval_ms)), health.state.as_str().replace('_', " "));
        [id.clone(), service.to_string(), url.clone(), every, state, health.sentence()]
    };
    output::table(["ID", "SERVICE", "URL", "EVERY", "STATE", "DETAIL"], targets.iter().map(row))?;
    let lines =
        targets.iter().flat_map(|target| target.unreadable_lines.iter().map(move |line| (target, line)));
    lines.into_iter().try_for_each(|(target, line)| {
        output::line(&format!("{}: line {} is unreadable: {}", target.id, line.number, line.text))
    })
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        let path = client.in_environment("/targets");
        match self {
            Self::Add { service, address, interval, username, secret_file, reason } => {
                let secret = secret_file.map(|file| input::text(&file, MIB)).transpose()?;
                let secret =
                    secret.map(|text| text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']).into());
                let new =
                    NewTarget { service, url: address, interval: Some(interval), username, secret, reason };
                let added: Target = client.write(Method::POST, &path, &new).await?;
                let (Target { id, service, .. }, instance) = (&added, &added.health.instance);
                match client.json {
                    true => output::json(&added),
                    false => output::line(&format!("Added target {id}: {instance} for {service}.")),
                }
            }
            Self::List => {
                let targets: Vec<Target> = client.all(&path).await?;
                if client.json { output::json(&targets) } else { list(&targets) }
            }
            Self::Remove { id, reason } => {
                let done: Done =
                    client.write(Method::DELETE, &format!("{path}/{id}"), &Why { reason }).await?;
                if client.json { output::json(&done) } else { output::line(&format!("Removed target {id}.")) }
            }
        }
    }
}
