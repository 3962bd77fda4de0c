//! Describes a stepped release, which lowers a brownout gradually so that a dependency that has
//! just recovered does not get all its load back at once.

use std::time::Duration;

use fusebox_shared::{Time, time::humanize, wire};

wire! {
    /// A stepped release that is in progress or on hold.
    pub struct Stepping {
        pub by: String,
        pub every_ms: u64,
        /// The percentage that is degraded now. It is 0 in the last step.
        pub percent: u8,
        pub since: Time,
        /// True if the release has gone back a step. It will not move again until a person acts.
        pub gone_back: bool,
        /// Why the release has gone back, or why it is waiting.
        pub why: Option<String>,
    }
}

impl Stepping {
    /// Describes the progress of the stepped release.
    pub fn sentence(&self, now: Time) -> String {
        let Self { percent, why, .. } = self;
        let left = (self.since + Duration::from_millis(self.every_ms)).since(now);
        match why {
            Some(why) if self.gone_back => {
                format!("The stepped release went back to {percent}% and holds. {why}")
            }
            Some(why) => format!("The stepped release holds at {percent}%. {why}"),
            None if left.as_secs() == 0 => {
                format!("Releasing in steps: at {percent}%, and reading the last reports.")
            }
            None => format!(
                "Releasing in steps: watching {percent}% for {} more.",
                humanize(left)
            ),
        }
    }
}
