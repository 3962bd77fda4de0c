//! `fusebox timeline` prints the events of an incident, and `fusebox note` adds one.

use clap::Args;
use fusebox_api::{self as api, Done, NewTimelineNote};
use fusebox_shared::{Name, Time, text::Reason};

use crate::{Outcome, client::Client, input, output};

#[derive(Args)]
pub struct Timeline {
    /// The services to include [default: the whole environment]
    #[arg(value_name = "SERVICE")]
    services: Vec<Name>,
    /// The start, as a time like 2027-01-31T04:10:00Z or as a duration before now, like 2h
    /// [default: an hour before the end]
    #[arg(long, value_name = "TIME", value_parser = input::time)]
    since: Option<Time>,
    /// The end [default: now]
    #[arg(long, value_name = "TIME", value_parser = input::time)]
    until: Option<Time>,
}

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct Note {
    /// The service that the note is about [default: the whole environment]
    service: Option<Name>,
    /// The note, such as "Deployed 2.4.1"
    text: Reason,
    /// The time that it is about, like 2027-01-31T04:10:00Z, or 20m for 20 minutes ago [default: now]
    #[arg(long, value_name = "TIME", value_parser = input::time)]
    at: Option<Time>,
}

impl Timeline {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let services: Vec<&str> = self.services.iter().map(Name::as_str).collect();
        let query = [
            ("services", Some(services.join(","))),
            ("since", self.since.map(|time| time.to_string())),
            ("until", self.until.map(|time| time.to_string())),
        ];
        let timeline: api::Timeline = client
            .get_with(&client.environment_path("/timeline"), &query)
            .await?;
        if client.json {
            output::json(&timeline)
        } else {
            output::file(&timeline.markdown(client.url()))
        }
    }
}

impl Note {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let Self { service, text, at } = self;
        let done: Done = client
            .post(
                &client.environment_path("/timeline/notes"),
                &NewTimelineNote { service, text, at },
            )
            .await?;
        output::json_or_line(
            client.json,
            &done,
            "Added the note to the timeline and the charts.",
        )
    }
}
