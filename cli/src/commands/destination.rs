//! `fusebox destination`.

use clap::Subcommand;
use fusebox_api::{CreatedDestination, Destination, Done, NewDestination, NoticeForm, Why};
use fusebox_host::clock::now;
use fusebox_shared::Name;
use reqwest::Method;

use crate::{Outcome, client::Client, output};

#[derive(Subcommand)]
pub enum Command {
    /// Send notices to a URL; prints their signing secret alone on standard output
    Add {
        name: Name,
        #[arg(value_name = "URL")]
        address: String,
        /// [default: json]
        #[arg(long, value_name = "json|slack")]
        form: Option<NoticeForm>,
    },
    /// List the destinations, with how sending goes
    List,
    /// Queue a test notice
    Test { name: Name },
    /// Remove one, with the notices that wait for it
    Remove { name: Name },
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        let path = client.in_environment("/destinations");
        let (method, path, words) = match self {
            Self::Add { name, address, form } => {
                let new = NewDestination { name, url: address, form, reason: None };
                let created: CreatedDestination = client.write(Method::POST, &path, &new).await?;
                return output::either(client, &created, &created.secret);
            }
            Self::List => {
                let all: Vec<Destination> = client.all(&path).await?;
                let row = |it: &Destination| {
                    [it.name.to_string(), it.host.clone(), it.form.to_string(), it.sentence(now())]
                };
                return if client.json {
                    output::json(&all)
                } else {
                    output::table(["DESTINATION", "HOST", "FORM", "STATE"], all.iter().map(row))
                };
            }
            Self::Test { name } => (
                Method::POST,
                format!("{path}/{name}/test"),
                "Queued. fusebox destination list shows how it went.".into(),
            ),
            Self::Remove { name } => (Method::DELETE, format!("{path}/{name}"), format!("Removed {name}.")),
        };
        output::either(client, &client.write::<Done>(method, &path, &Why::default()).await?, &words)
    }
}
