//! `fusebox handoff`.

use clap::{Args, Subcommand};
use fusebox_api as api;
use fusebox_api::{Accept, Choice, Decision, NewNote, Note, handoff_markdown, links};
use fusebox_shared::time::Lifetime;
use reqwest::Method;

use crate::{Outcome, client::Client, output};

#[derive(Args)]
pub struct Handoff {
    /// The next shift's length [default: 12h]
    #[arg(long, value_name = "DURATION", global = true)]
    shift: Option<Lifetime>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print an accepted handoff
    Show { number: u64 },
    /// Add a note for the next person
    Note { text: String },
    /// Accept the handoff, and take over every override
    Accept {
        /// Printed with the report, so that you accept only what you have read
        mark: String,
    },
}

impl Handoff {
    pub async fn run(self, client: &Client) -> Outcome {
        let (path, shift) = (links::handoff(&client.environment, None), self.shift);
        let draft = async || {
            client
                .get::<api::Handoff>(
                    &shift.iter().fold(path.clone(), |path, it| format!("{path}?shift={it}")),
                )
                .await
        };
        let handoff = match self.command {
            None => draft().await?,
            Some(Command::Show { number }) => {
                client.get(&links::handoff(&client.environment, Some(number))).await?
            }
            Some(Command::Note { text }) => {
                let note: Note =
                    client.write(Method::POST, &format!("{path}/notes"), &NewNote { text }).await?;
                return output::either(client, &note, "The note is in the handoff.");
            }
            Some(Command::Accept { mark }) => {
                let taken = draft().await?.overrides.into_iter().map(|it| Decision {
                    id: it.id,
                    choice: Choice::TakeOver,
                    lasts: None,
                });
                client
                    .write(
                        Method::POST,
                        &format!("{path}/accept"),
                        &Accept { mark, decisions: taken.collect(), shift },
                    )
                    .await?
            }
        };
        if client.json {
            return output::json(&handoff);
        }
        output::file(&handoff_markdown::of(&handoff, client.url()))?;
        if handoff.accepted.is_none() {
            output::note(&format!(
                "To accept it and take over its overrides: fusebox handoff accept {}",
                handoff.mark
            ));
        }
        Ok(())
    }
}
