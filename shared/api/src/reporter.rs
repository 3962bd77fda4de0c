//! Names the sources that figures come from. A service may be measured by an agent and scraped at
//! the same time, and its traffic must be counted only once.

use fusebox_shared::string_enum;

string_enum! {
    /// The source of a figure. If several sources report the same thing, only the one that is
    /// listed first here is counted.
    pub enum Reporter {
        Agent = "agent",
        Resilience4j = "resilience4j",
        MicroProfile = "microprofile",
        Envoy = "envoy",
        Spring = "spring",
    }
}

impl Reporter {
    pub fn title(self) -> &'static str {
        match self {
            Self::Agent => "agents",
            Self::Resilience4j => "Resilience4j",
            Self::MicroProfile => "MicroProfile",
            Self::Envoy => "Envoy",
            Self::Spring => "Spring",
        }
    }
}
