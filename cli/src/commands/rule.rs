//! `fusebox rule` manages the rules by which an incoming alert engages a brownout.

use std::collections::BTreeMap;

use clap::Subcommand;
use fusebox_api::{AlertRule, Done, NewAlertRule, Why, label};
use fusebox_shared::{Name, switch::Percent, time::Lifetime};
use reqwest::Method;

use super::audience::WhereFlag;
use crate::{
    client::Client,
    failure::{Failure, Outcome},
    output,
};

#[derive(Subcommand)]
pub enum Command {
    /// Add a rule that engages a brownout when an alert with these labels fires
    Add {
        /// A name for the rule
        name: Name,
        /// The name of the service
        service: Name,
        /// The name of the brownout to engage
        switch: Name,
        /// A label that the alert must have. Repeat the flag for each label
        #[arg(long = "label", value_name = "NAME=VALUE", required = true, value_parser = label)]
        labels: Vec<(String, String)>,
        /// The percentage of traffic that the brownout degrades
        #[arg(long, default_value = "100")]
        percent: Percent,
        /// How long the brownout lasts, such as 30m or 2h
        #[arg(long = "for", value_name = "DURATION")]
        lasts: Lifetime,
        #[command(flatten)]
        selector: WhereFlag,
        /// Add the rule even if no live agent matches --where
        #[arg(long)]
        force: bool,
    },
    /// List the rules
    List,
    /// Remove a rule
    Remove {
        /// The name of the rule
        name: Name,
    },
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let path = client.environment_path("/alert-rules");
        match self {
            Self::Add {
                name,
                service,
                switch,
                labels,
                percent,
                lasts,
                selector,
                force,
            } => {
                let labels = unique_labels(labels)?;
                let body = NewAlertRule {
                    name,
                    labels,
                    service,
                    switch,
                    percent,
                    lasts,
                    selector: selector.selector()?,
                    force,
                    reason: None,
                };
                let rule: AlertRule = client.post(&path, &body).await?;
                let text = format!(
                    "Alerts with {} will degrade {}.",
                    rule.matcher(),
                    rule.effect()
                );
                output::json_or_line(client.json, &rule, &text)
            }
            Self::List => {
                let rules: Vec<AlertRule> = client.get_all(&path).await?;
                if client.json {
                    return output::json(&rules);
                }
                let rows = rules.iter().map(|rule| {
                    [
                        rule.name.to_string(),
                        rule.matcher(),
                        rule.problem.clone().unwrap_or(rule.effect()),
                    ]
                });
                output::table(["RULE", "LABELS", "DEGRADES"], rows)
            }
            Self::Remove { name } => {
                let done: Done = client
                    .write(Method::DELETE, &format!("{path}/{name}"), &Why::default())
                    .await?;
                output::json_or_line(client.json, &done, &format!("Removed {name}."))
            }
        }
    }
}

fn unique_labels(given: Vec<(String, String)>) -> Outcome<BTreeMap<String, String>> {
    let mut labels = BTreeMap::new();
    for (name, value) in given {
        if labels.insert(name, value).is_some() {
            return Err(Failure::Usage(
                "a label is given twice: make a rule for each of its values".into(),
            ));
        }
    }
    Ok(labels)
}
