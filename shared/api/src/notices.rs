//! Notices, and the webhooks that they are sent to.

use fusebox_shared::{
    Name, Time,
    text::{Reason, count},
    time::spoken,
    wire, words,
};

words! {
    pub enum NoticeForm {
        /// A `Notice`.
        Json = "json",
        /// A message for one of Slack's incoming webhooks.
        Slack = "slack",
    }
}

wire! {
    pub struct Notice {
        /// The same each time that it is sent.
        pub id: String,
        /// An audit action, or `override.expiring`, `burn.start`, `burn.end` or `test`.
        #[serde(rename = "type")]
        pub kind: String,
        pub at: Time,
        pub environment: Name,
        pub service: Option<Name>,
        /// One sentence, in which nobody's own words appear but names.
        pub text: String,
        /// As someone typed it.
        pub reason: Option<String>,
        pub link: String,
    }

    #[serde(deny_unknown_fields)]
    pub struct NewDestination {
        pub name: Name,
        /// It may hold a secret, so only its host is ever shown again.
        pub url: String,
        /// `json` if left out.
        pub form: Option<NoticeForm>,
        pub reason: Option<Reason>,
    }

    pub struct Destination {
        pub name: Name,
        pub host: String,
        pub form: NoticeForm,
        pub waiting: u64,
        /// Notices that it refused, or that were a day old before it took them.
        pub lost: u64,
        pub delivered_at: Option<Time>,
        pub failing_since: Option<Time>,
        pub failure: Option<String>,
    }

    pub struct CreatedDestination {
        pub destination: Destination,
        /// What its notices are signed with. Only this answer has it.
        pub secret: String,
    }
}

impl Destination {
    pub fn sentence(&self, now: Time) -> String {
        let state = match (self.failing_since, self.delivered_at) {
            (Some(since), _) => {
                format!(
                    "Failing for {}. {}",
                    spoken(now.since(since)),
                    self.failure.as_deref().unwrap_or_default()
                )
            }
            (None, Some(at)) => format!("Last delivery {} ago.", spoken(now.since(at))),
            (None, None) => "Nothing has been delivered yet.".into(),
        };
        let counts =
            [(self.waiting, "waiting"), (self.lost, "lost")].into_iter().filter(|(number, _)| *number > 0);
        counts.fold(state, |words, (number, fate)| format!("{words} {} {fate}.", count(number, "notice")))
    }
}
