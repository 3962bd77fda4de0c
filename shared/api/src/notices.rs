//! Describes the notices that tell people about changes and burning SLOs, and the webhooks that
//! receive them.

use fusebox_shared::{
    Name, Time, string_enum,
    text::{Reason, count},
    time::humanize,
    wire,
};

string_enum! {
    /// The format that a webhook receives.
    pub enum NoticeForm {
        /// The body is a `Notice`.
        Json = "json",
        /// A message for one of Slack's incoming webhooks.
        Slack = "slack",
    }
}

wire! {
    /// The body that a JSON webhook receives.
    pub struct Notice {
        /// The id stays the same if the notice is sent again, so that a receiver can drop
        /// duplicates.
        pub id: String,
        /// An audit action, or `override.expiring`, `burn.start`, `burn.end` or `test`.
        #[serde(rename = "type")]
        pub kind: String,
        pub at: Time,
        pub environment: Name,
        pub service: Option<Name>,
        /// One sentence that describes the event. The only text in it that users chose is names.
        pub text: String,
        /// The reason for the change, exactly as someone typed it.
        pub reason: Option<String>,
        pub link: String,
    }

    /// A request to send notices to a webhook.
    #[serde(deny_unknown_fields)]
    pub struct NewDestination {
        pub name: Name,
        /// The address of the webhook. It may contain a secret, so only its host is ever shown
        /// again.
        pub url: String,
        /// The default is `json`.
        pub form: Option<NoticeForm>,
        /// If set, the webhook gets only the notices about this team's services.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub team: Option<Name>,
        pub reason: Option<Reason>,
    }

    /// A webhook that receives notices, and how delivery to it is going.
    pub struct Destination {
        pub name: Name,
        pub host: String,
        pub form: NoticeForm,
        /// The team whose notices it gets, or null if it gets them all.
        pub team: Option<Name>,
        /// The number of notices that have not been delivered yet.
        pub waiting: u64,
        /// The number of notices that the webhook refused, or had still not accepted after a day.
        pub lost: u64,
        pub delivered_at: Option<Time>,
        pub failing_since: Option<Time>,
        pub failure: Option<String>,
    }

    pub struct CreatedDestination {
        pub destination: Destination,
        /// The key that this webhook's notices are signed with. It is shown only in this response.
        pub secret: String,
    }
}

impl Destination {
    /// Describes how delivery to the webhook is going.
    pub fn sentence(&self, now: Time) -> String {
        let mut text = match (self.failing_since, self.delivered_at) {
            (Some(since), _) => {
                format!(
                    "Failing for {}. {}",
                    humanize(now.since(since)),
                    self.failure.as_deref().unwrap_or_default()
                )
            }
            (None, Some(at)) => format!("Last delivery {} ago.", humanize(now.since(at))),
            (None, None) => "Nothing has been delivered yet.".into(),
        };
        for (number, state) in [(self.waiting, "waiting"), (self.lost, "lost")] {
            if number > 0 {
                text += &format!(" {} {state}.", count(number, "notice"));
            }
        }
        text
    }
}
