//! Describes a stepped release, which lowers a brownout gradually so that a dependency that has
//! just recovered does not get all its load back at once.

use std::time::Duration;

use fusebox_shared::{Time, time::humanize, wire};

const STEP_PERCENTAGES: [u8; 4] = [75, 50, 25, 0];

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
    /// Returns the percentages through which a brownout of `percent` is released. The last is 0.
    pub fn steps_below(percent: u8) -> impl Iterator<Item = u8> {
        STEP_PERCENTAGES
            .into_iter()
            .filter(move |step| *step < percent)
    }

    /// Describes the present step, as "75% degraded" or "fully released".
    pub fn step(&self) -> String {
        match self.percent {
            0 => "fully released".into(),
            percent => format!("{percent}% degraded"),
        }
    }

    /// Describes the progress of the stepped release.
    pub fn sentence(&self, now: Time) -> String {
        let step = self.step();
        let left = (self.since + Duration::from_millis(self.every_ms)).since(now);
        match &self.why {
            Some(why) if self.gone_back => format!(
                "{why} So the release went back to {step}, and has stopped. Try again once the cause has been fixed."
            ),
            Some(why) => format!("Releasing in steps: {step}, and waiting. {why}"),
            None if left.as_secs() == 0 => {
                format!("Releasing in steps: {step}, and reading the last reports.")
            }
            None => format!(
                "Releasing in steps: {step}, and watched for {} more.",
                humanize(left)
            ),
        }
    }
}
