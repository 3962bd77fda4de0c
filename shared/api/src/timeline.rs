//! Describes a timeline, which is one list in order of time of what broke, who did what and whether it
//! helped. A post-mortem starts from it.

use fusebox_shared::{
    Name, Time, string_enum,
    text::{Reason, listed},
    time::humanize,
    wire,
};

use crate::{links, markdown::escaped};

string_enum! {
    pub enum TimelineKind {
        /// Requests or calls began to fail, or to be too slow.
        Trouble = "trouble",
        Alert = "alert",
        Breaker = "breaker",
        Change = "change",
        Note = "note",
        /// The traffic before and after a switch was engaged.
        Relief = "relief",
        /// A trouble, an alert or an open breaker ended.
        Recovery = "recovery",
    }
}

wire! {
    pub struct Timeline {
        pub environment: Name,
        /// The services that were asked for. It is empty for the whole environment.
        pub services: Vec<Name>,
        pub since: Time,
        pub until: Time,
        pub milestones: Milestones,
        /// The events, oldest first.
        pub events: Vec<TimelineEvent>,
        /// Sentences that say what the timeline does not know.
        pub gaps: Vec<String>,
    }

    /// The moments from which the times to detect, to act and to recover are measured.
    #[derive(Default)]
    pub struct Milestones {
        /// When the first trouble began.
        pub began: Option<Time>,
        /// When the first SLO alert fired after that.
        pub detected: Option<Time>,
        /// When a person or an alert rule first engaged an override or rolled back after that.
        pub acted: Option<Time>,
        /// When the last trouble ended. It is null if any has not been seen to end.
        pub recovered: Option<Time>,
    }

    pub struct TimelineEvent {
        pub at: Time,
        pub kind: TimelineKind,
        pub service: Option<Name>,
        pub words: String,
        /// The reason that was given for a change.
        pub reason: Option<String>,
        /// How far a change got among the agents.
        pub receipt: Option<String>,
        /// The path of the page that says more.
        pub link: Option<String>,
    }

    /// A request to add a note to the timeline and the charts.
    #[serde(deny_unknown_fields)]
    pub struct NewTimelineNote {
        /// Leave this out for a note about the whole environment.
        pub service: Option<Name>,
        pub text: Reason,
        /// The time that the note is about, which cannot be in the future. The default is now.
        pub at: Option<Time>,
    }
}

impl TimelineKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::Trouble => "Trouble",
            Self::Alert => "Alert",
            Self::Breaker => "Breaker",
            Self::Change => "Change",
            Self::Note => "Note",
            Self::Relief => "Relief",
            Self::Recovery => "Ended",
        }
    }
}

impl Milestones {
    /// Returns the name, the value and the definition of each time. It is empty if there was no trouble.
    pub fn measures(&self) -> Vec<[String; 3]> {
        let Some(began) = self.began else {
            return Vec::new();
        };
        let measure = |name: &str, moment: Option<Time>, otherwise: &str, until: &str| {
            let value = moment.map_or(otherwise.into(), |moment| humanize(moment.since(began)));
            [
                name.into(),
                value,
                format!("From the first trouble until {until}."),
            ]
        };
        vec![
            measure(
                "Time to detect",
                self.detected,
                "No SLO alert fired",
                "the first SLO alert",
            ),
            measure(
                "Time to act",
                self.acted,
                "No override or rollback",
                "the first override or rollback",
            ),
            measure(
                "Time to recover",
                self.recovered,
                "Not seen to recover",
                "the last trouble ended",
            ),
        ]
    }
}

fn to_the_second(time: Time) -> String {
    time.to_string()
        .get(..19)
        .unwrap_or_default()
        .replace('T', " ")
}

impl Timeline {
    pub const NO_TROUBLE: &str = "The figures show no trouble in this range.";

    /// Names what the timeline is about, as in "checkout and pricing in production".
    pub fn subject(&self) -> String {
        if self.services.is_empty() {
            self.environment.to_string()
        } else {
            format!("{} in {}", listed(&self.services), self.environment)
        }
    }

    /// Returns the path of a page that shows this same range, whenever it is opened.
    pub fn permalink(&self) -> String {
        let services: Vec<&str> = self.services.iter().map(Name::as_str).collect();
        let services = if services.is_empty() {
            String::new()
        } else {
            format!("services={}&", services.join(","))
        };
        format!(
            "{}?{services}since={}&until={}",
            links::timeline(&self.environment),
            self.since,
            self.until
        )
    }

    /// `url` is the address of the dashboard, for the link to the charts.
    pub fn markdown(&self, url: &str) -> String {
        let mut text = format!(
            "# Timeline of {}\n\nFrom {} to {}. Times are UTC. [See it with its charts]({url}{}).\n\n",
            escaped(&self.subject()),
            to_the_second(self.since),
            to_the_second(self.until),
            self.permalink()
        );
        match self.milestones.began {
            Some(began) => {
                text += &format!("The first trouble began at {}.\n\n", to_the_second(began))
            }
            None => text += &format!("{}\n", Self::NO_TROUBLE),
        }
        for [name, value, definition] in self.milestones.measures() {
            text += &format!("- **{name}: {value}.** {definition}\n");
        }
        text += "\n## Events\n\n";
        text += if self.events.is_empty() {
            "Nothing happened.\n"
        } else {
            "| Time | Kind | Service | What happened |\n|---|---|---|---|\n"
        };
        for event in &self.events {
            let reason = event
                .reason
                .as_ref()
                .map(|reason| format!("Reason: “{reason}”"));
            let words: Vec<&str> = [Some(&event.words), event.receipt.as_ref(), reason.as_ref()]
                .into_iter()
                .flatten()
                .map(String::as_str)
                .collect();
            let service = escaped(event.service.as_deref().unwrap_or("all"));
            text += &format!(
                "| {} | {} | {service} | {} |\n",
                to_the_second(event.at),
                event.kind.title(),
                escaped(&words.join(" "))
            );
        }
        if !self.gaps.is_empty() {
            text += "\n## What this timeline does not know\n\n";
        }
        for gap in &self.gaps {
            text += &format!("- {}\n", escaped(gap));
        }
        text
    }
}
