//! `fusebox handoff` prints the report of an on-call shift, adds notes to it, and accepts it.

use clap::{Args, Subcommand};
use fusebox_api::{self as api, Accept, Choice, Decision, NewNote, Note, handoff_markdown, links};
use fusebox_shared::time::Lifetime;

use crate::{client::Client, failure::Outcome, output};

#[derive(Args)]
pub struct Handoff {
    /// How long the next shift lasts [default: 12h]
    #[arg(long, value_name = "DURATION", global = true)]
    shift: Option<Lifetime>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print an earlier handoff that has been accepted
    Show {
        /// The number of the handoff
        number: u64,
    },
    /// Add a note for the person who takes the next shift
    Note {
        /// The text of the note
        text: String,
    },
    /// Accept the handoff, and become the owner of every override
    Accept {
        /// The code that `fusebox handoff` prints after the report. It ensures that you accept only
        /// what you have read
        mark: String,
    },
}

impl Handoff {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let path = links::handoff(&client.environment, None);
        let draft_path = match self.shift {
            Some(shift) => format!("{path}?shift={shift}"),
            None => path.clone(),
        };
        let handoff: api::Handoff = match self.command {
            None => client.get(&draft_path).await?,
            Some(Command::Show { number }) => {
                client
                    .get(&links::handoff(&client.environment, Some(number)))
                    .await?
            }
            Some(Command::Note { text }) => {
                let note: Note = client
                    .post(&format!("{path}/notes"), &NewNote { text })
                    .await?;
                return output::json_or_line(client.json, &note, "Added the note to the handoff.");
            }
            Some(Command::Accept { mark }) => {
                let draft: api::Handoff = client.get(&draft_path).await?;
                let mut decisions = Vec::new();
                for engaged in draft.overrides {
                    decisions.push(Decision {
                        id: engaged.id,
                        choice: Choice::TakeOver,
                        lasts: None,
                    });
                }
                client
                    .post(
                        &format!("{path}/accept"),
                        &Accept {
                            mark,
                            decisions,
                            shift: self.shift,
                        },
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
