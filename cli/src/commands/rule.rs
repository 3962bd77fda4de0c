//! `fusebox rule`.

use std::collections::BTreeMap;

use clap::Subcommand;
use fusebox_api::{AlertRule, Done, NewAlertRule, Why, label};
use fusebox_shared::{Name, switch::Percent, time::Lifetime};
use reqwest::Method;

use crate::{Failure, Outcome, client::Client, output};

#[derive(Subcommand)]
pub enum Command {
    /// Let alerts with these labels engage a brownout
    Add {
        name: Name,
        service: Name,
        switch: Name,
        /// One that the alert must have; give it once for each
        #[arg(long = "label", value_name = "NAME=VALUE", required = true, value_parser = label)]
        labels: Vec<(String, String)>,
        /// The share of traffic
        #[arg(long, default_value = "100")]
        percent: Percent,
        /// How long, such as 30m or 2h
        #[arg(long = "for", value_name = "DURATION")]
        lasts: Lifetime,
    },
    /// List the rules
    List,
    /// Remove a rule
    Remove { name: Name },
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        let path = client.in_environment("/alert-rules");
        match self {
            Self::Add { name, service, switch, labels: given, percent, lasts } => {
                let labels = BTreeMap::from_iter(given.clone());
                if labels.len() < given.len() {
                    return Err(Failure::Usage(
                        "a label is given twice: make a rule for each of its values".into(),
                    ));
                }
                let new = NewAlertRule { name, labels, service, switch, percent, lasts, reason: None };
                let rule: AlertRule = client.write(Method::POST, &path, &new).await?;
                output::either(
                    client,
                    &rule,
                    &format!("Alerts with {} will degrade {}.", rule.matcher(), rule.effect()),
                )
            }
            Self::List => {
                let all: Vec<AlertRule> = client.all(&path).await?;
                let row = |it: &AlertRule| {
                    [it.name.to_string(), it.matcher(), it.problem.clone().unwrap_or(it.effect())]
                };
                if client.json {
                    output::json(&all)
                } else {
                    output::table(["RULE", "LABELS", "DEGRADES"], all.iter().map(row))
                }
            }
            Self::Remove { name } => {
                let done: Done =
                    client.write(Method::DELETE, &format!("{path}/{name}"), &Why::default()).await?;
                output::either(client, &done, &format!("Removed {name}."))
            }
        }
    }
}
