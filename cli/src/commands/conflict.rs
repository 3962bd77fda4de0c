//! `fusebox conflict`.

use clap::{Args, Subcommand};
use fusebox_api::{Conflict, Receipt, Settle};
use fusebox_host::clock::now;
use fusebox_shared::{Name, text::Reason};
use reqwest::Method;

use crate::{Outcome, client::Client, output, wait::Wait};

#[derive(Subcommand)]
pub enum Command {
    /// Make the store hold what the agents run
    Adopt(Services),
    /// Make the agents run what the store holds, even if that releases a kill switch
    Discard(Services),
}

#[derive(Args)]
pub struct Services {
    #[arg(value_name = "SERVICE", required = true)]
    services: Vec<Name>,
    /// Refuse unless this is still the revision that the agents hold; fusebox status prints it
    #[arg(long, value_name = "ID")]
    seen: Option<String>,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
    #[command(flatten)]
    wait: Wait,
}

pub fn show(service: &Name, conflict: &Conflict) -> Outcome {
    output::line(&format!("{service}: {}", conflict.sentence(now())))?;
    let rows = conflict.differences.iter().map(|it| [it.what.clone(), it.agents.clone(), it.store.clone()]);
    output::table(["CONFLICT", "ON THE AGENTS", "IN THE STORE"], rows)?;
    output::line(&format!(
        "Run fusebox conflict adopt {service} --seen {}, or the same with discard.",
        conflict.revision.id
    ))?;
    output::line("")
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        let (verb, done, Services { services, seen, reason, wait }) = match self {
            Self::Adopt(them) => ("adopt", "the store holds what the agents run", them),
            Self::Discard(them) => ("discard", "the agents are to run what the store holds", them),
        };
        let (body, mut receipts) = (Settle { seen, reason }, Vec::<Receipt>::new());
        for service in &services {
            receipts.push(
                client
                    .write(Method::POST, &client.in_service(service, &format!("/conflict/{verb}")), &body)
                    .await?,
            );
            output::note(&format!("{service}: {done}."));
        }
        wait.follow(client, &mut receipts).await;
        match client.json {
            true => output::json(&receipts)?,
            false => receipts.iter().try_for_each(|receipt| wait.describe(receipt))?,
        }
        wait.verdict(&receipts)
    }
}
