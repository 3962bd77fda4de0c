//! `fusebox handoff` prints the report of an on-call shift, adds notes to it, and accepts it.

use clap::{Args, Subcommand};
use fusebox_api::{
    self as api, Accept, Choice, Decision, Done, NewNote, Note, Why, handoff_markdown, links,
};
use fusebox_shared::{Name, time::Lifetime};

use crate::{client::Client, failure::Outcome, output};

#[derive(Args)]
pub struct Handoff {
    /// How long the next shift lasts [default: 12h]
    #[arg(long, value_name = "DURATION", global = true)]
    shift: Option<Lifetime>,
    /// The team whose handoff this is [default: that of the whole environment]
    #[arg(long, global = true)]
    team: Option<Name>,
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
    /// Confirm that you know that someone from another team broke glass on your service
    Acknowledge {
        /// The id that `fusebox handoff` prints after the report
        id: Name,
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
        let team = self.team;
        let shift = self.shift.map(|shift| format!("shift={shift}"));
        let query: Vec<String> = shift
            .into_iter()
            .chain(team.iter().map(|team| format!("team={team}")))
            .collect();
        let draft_path = format!("{path}?{}", query.join("&"));
        let handoff: api::Handoff = match self.command {
            None => client.get(&draft_path).await?,
            Some(Command::Show { number }) => {
                client
                    .get(&links::handoff(&client.environment, Some(number)))
                    .await?
            }
            Some(Command::Note { text }) => {
                let note: Note = client
                    .post(&format!("{path}/notes"), &NewNote { text, team })
                    .await?;
                return output::json_or_line(client.json, &note, "Added the note to the handoff.");
            }
            Some(Command::Acknowledge { id }) => {
                let path = client.environment_path(&format!("/broken-glass/{id}/acknowledge"));
                let done: Done = client.post(&path, &Why::default()).await?;
                return output::json_or_line(
                    client.json,
                    &done,
                    "Acknowledged. The override itself is unchanged.",
                );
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
                            team,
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
            for item in &handoff.abnormal {
                if let (Some(id), Some(service)) = (item.glass_id(), &item.service) {
                    output::note(&format!(
                        "To acknowledge the broken glass on {service}: fusebox handoff acknowledge {id}"
                    ));
                }
            }
            let team = handoff
                .team
                .map(|team| format!("--team {team} "))
                .unwrap_or_default();
            output::note(&format!(
                "To accept it and take over its overrides: fusebox handoff accept {team}{}",
                handoff.mark
            ));
        }
        Ok(())
    }
}
