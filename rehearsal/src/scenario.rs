//! A rehearsal plays one scenario, which says what goes wrong and is chosen by name.

use std::str::FromStr;

use fusebox_shared::name::one_of;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Scenario {
    Steady,
    Latency,
    Errors10,
    Errors50,
    Errors100,
    Recovery,
    Spike,
}

const NAMES: [&str; 7] = [
    "steady",
    "latency",
    "errors-10",
    "errors-50",
    "errors-100",
    "recovery",
    "spike",
];

impl Scenario {
    pub const ALL: [Self; 7] = [
        Self::Steady,
        Self::Latency,
        Self::Errors10,
        Self::Errors50,
        Self::Errors100,
        Self::Recovery,
        Self::Spike,
    ];

    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    pub fn title(self) -> &'static str {
        [
            "Steady load",
            "Slow answers",
            "10% errors",
            "50% errors",
            "100% errors",
            "Outage and recovery",
            "Traffic spike",
        ][self as usize]
    }

    /// Says what happens to `target`, in words that can begin a sentence.
    pub fn situation(self, target: &str) -> String {
        match self {
            Self::Steady => self.period().into(),
            Self::Latency => format!("when {target} is slow"),
            Self::Errors10 | Self::Errors50 | Self::Errors100 => {
                let percent = 100.0 * self.error_share();
                format!("when {target} fails {percent:.0}% of requests")
            }
            Self::Recovery => format!("when {target} hangs"),
            Self::Spike => "in a traffic spike".into(),
        }
    }

    /// Names what happens in the middle of the rehearsal, unless the load is steady.
    pub fn event(self) -> &'static str {
        match self {
            Self::Spike => "spike",
            _ => "outage",
        }
    }

    /// Names the time that most figures cover.
    pub(crate) fn period(self) -> &'static str {
        match self {
            Self::Steady => "under steady load",
            Self::Spike => "during the spike",
            _ => "during the outage",
        }
    }

    /// Returns the share of requests that the target answers with 503 at once.
    pub(crate) fn error_share(self) -> f64 {
        match self {
            Self::Errors10 => 0.1,
            Self::Errors50 => 0.5,
            Self::Errors100 => 1.0,
            Self::Steady | Self::Latency | Self::Recovery | Self::Spike => 0.0,
        }
    }
}

impl FromStr for Scenario {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        one_of(text, &NAMES).map(|index| Self::ALL[index])
    }
}

impl TryFrom<String> for Scenario {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Scenario> for String {
    fn from(scenario: Scenario) -> Self {
        scenario.name().into()
    }
}
