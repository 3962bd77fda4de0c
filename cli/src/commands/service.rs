//! `fusebox service` retires, restores and renames services.

use clap::{Args, Subcommand};
use fusebox_api::{LifecycleResult, Rename, RetiredService, Why};
use fusebox_shared::{Name, text::Reason};

use crate::{Outcome, client::Client, output};

#[derive(Subcommand)]
pub enum Command {
    /// Take a service out of the lists and out of lint. Its history and audit entries stay
    Retire(Target),
    /// Bring a retired service back, with the policy that it had
    Restore(Target),
    /// Give a service's policy to a new name, and retire the old one
    Rename {
        #[command(flatten)]
        target: Target,
        /// The new name
        to: Name,
    },
    /// List the retired services
    Retired,
}

#[derive(Args)]
pub struct Target {
    /// The name of the service
    service: Name,
    /// The reason for the change, which is recorded in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let result: LifecycleResult = match self {
            Self::Retire(Target { service, reason }) => {
                client
                    .post(&client.service_path(&service, "/retire"), &Why { reason })
                    .await?
            }
            Self::Restore(Target { service, reason }) => {
                client
                    .post(&client.service_path(&service, "/restore"), &Why { reason })
                    .await?
            }
            Self::Rename {
                target: Target { service, reason },
                to,
            } => {
                client
                    .post(
                        &client.service_path(&service, "/rename"),
                        &Rename { to, reason },
                    )
                    .await?
            }
            Self::Retired => return list_retired(client).await,
        };
        output::json_or_line(client.json, &result, &result.outcome)
    }
}

async fn list_retired(client: &Client) -> Outcome {
    let all: Vec<RetiredService> = client
        .get_all(&client.environment_path("/retired-services"))
        .await?;
    if client.json {
        return output::json(&all);
    }
    let rows = all.into_iter().map(|retired| {
        [
            retired.name.to_string(),
            output::to_the_second(retired.at),
            retired.sentence,
        ]
    });
    output::table(["SERVICE", "RETIRED", "HOW"], rows)
}
