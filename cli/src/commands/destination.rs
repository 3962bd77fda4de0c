//! `fusebox destination` manages the webhooks that the server sends notices to.

use clap::Subcommand;
use fusebox_api::{CreatedDestination, Destination, Done, NewDestination, NoticeForm, Why};
use fusebox_host::clock::now;
use fusebox_shared::Name;
use reqwest::Method;

use crate::{client::Client, failure::Outcome, output};

#[derive(Subcommand)]
pub enum Command {
    /// Start sending notices to a URL, and print only their signing secret on standard output
    Add {
        /// A name for the destination
        name: Name,
        /// The URL of the webhook
        #[arg(value_name = "URL")]
        address: String,
        /// The format of the notices [default: json]
        #[arg(long, value_name = "json|slack")]
        form: Option<NoticeForm>,
        /// Send only the notices about this team's services
        #[arg(long)]
        team: Option<Name>,
    },
    /// List the destinations, and whether notices are reaching them
    List,
    /// Send a test notice to a destination
    Test {
        /// The name of the destination
        name: Name,
    },
    /// Remove a destination, and drop any notices that have not been sent to it yet
    Remove {
        /// The name of the destination
        name: Name,
    },
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let path = client.environment_path("/destinations");
        match self {
            Self::Add {
                name,
                address,
                form,
                team,
            } => {
                let body = NewDestination {
                    name,
                    url: address,
                    form,
                    team,
                    reason: None,
                };
                let created: CreatedDestination = client.post(&path, &body).await?;
                output::json_or_line(client.json, &created, &created.secret)
            }
            Self::List => {
                let destinations: Vec<Destination> = client.get_all(&path).await?;
                if client.json {
                    output::json(&destinations)
                } else {
                    print_destinations(&destinations)
                }
            }
            Self::Test { name } => {
                let done: Done = client
                    .post(&format!("{path}/{name}/test"), &Why::default())
                    .await?;
                let text = "The test notice is queued. To see whether it arrived, run fusebox destination list.";
                output::json_or_line(client.json, &done, text)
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

fn print_destinations(destinations: &[Destination]) -> Outcome {
    let rows = destinations.iter().map(|destination| {
        [
            destination.name.to_string(),
            destination.host.clone(),
            destination.form.to_string(),
            destination.team.as_deref().unwrap_or("all").into(),
            destination.sentence(now()),
        ]
    });
    output::table(["DESTINATION", "HOST", "FORM", "TEAM", "STATE"], rows)
}
