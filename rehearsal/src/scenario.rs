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
            "Latency step",
            "10% errors",
            "50% errors",
            "100% errors",
            "Outage and recovery",
            "Traffic spike",
        ][self as usize]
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
