//! Each figure in a table has one title, one value and one definition, whichever page shows it. This
//! module holds those, and explains a value by the counts behind it.

use fusebox_api::{Calls, ServiceSummary};
use fusebox_shared::text::{count, grouped, share, times};

const DASH: &str = "–";
const NOT_REPORTED: &str = "It is not reported, which does not mean that it is zero.";

/// A figure about the calls to one dependency, or to all of a service's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallFigure {
    Rate,
    Failed,
    Rejected,
    Retries,
    Fallback,
}

/// A figure about a whole service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServiceFigure {
    BurnNow,
    Burn,
    Rate,
    Failed,
    Calls(CallFigure),
    Breakers,
}

impl CallFigure {
    pub const ALL: [Self; 5] = [
        Self::Rate,
        Self::Failed,
        Self::Rejected,
        Self::Retries,
        Self::Fallback,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Rate => "Calls/s",
            Self::Failed => "Failed",
            Self::Rejected => "Rejected",
            Self::Retries => "Retries",
            Self::Fallback => "Fallback",
        }
    }

    pub fn definition(self) -> &'static str {
        match self {
            Self::Rate => "The calls that the service's code made each second, without retries.",
            Self::Failed => {
                "The share of attempts that failed. A call makes one attempt, and one more for each retry."
            }
            Self::Rejected => {
                "The share of attempts that were not sent, because a breaker, a limit or a deadline stopped them."
            }
            Self::Retries => {
                "The extra attempts that retries and hedges add, as a share of the calls."
            }
            Self::Fallback => "The share of calls that failed and got a fallback answer instead.",
        }
    }

    pub fn value(self, calls: Option<&Calls>) -> String {
        let Some(calls) = calls else {
            return DASH.into();
        };
        match self {
            Self::Rate => calls.per_second(),
            Self::Failed => calls.failed_share(),
            Self::Rejected => calls.rejected_share(),
            Self::Retries => calls.retry_share(),
            Self::Fallback => calls.fallback_share(),
        }
    }

    pub fn explain(self, calls: Option<&Calls>) -> String {
        let counts = calls.and_then(|calls| self.counts(calls));
        explanation(self.definition(), counts)
    }

    fn counts(self, calls: &Calls) -> Option<String> {
        let originals = || Some(count(calls.originals?, "call"));
        let attempts = || count(calls.ended().unwrap_or(0), "attempt");
        let counts = match self {
            Self::Rate => originals()?,
            Self::Failed if calls.unknown_outcomes().is_some() => {
                let failed = grouped(calls.failed?);
                format!(
                    "at least {failed} of {}. The outcome of some is unknown",
                    attempts()
                )
            }
            Self::Failed => format!("{} of {}", grouped(calls.failed?), attempts()),
            Self::Rejected => format!("{} of {}", grouped(calls.rejected?), attempts()),
            Self::Retries => {
                let retries = calls.retries?;
                let extra = retries.min.saturating_add(calls.hedges.unwrap_or(0));
                let least = if retries.max == Some(retries.min) {
                    ""
                } else {
                    "at least "
                };
                format!(
                    "{least}{} for {}",
                    count(extra, "extra attempt"),
                    originals()?
                )
            }
            Self::Fallback => format!("{} of {}", grouped(calls.fallbacks?), originals()?),
        };
        Some(format!("In the last {:.0} s: {counts}.", calls.seconds))
    }
}

impl ServiceFigure {
    /// The columns of the overview.
    pub const OF_OVERVIEW: [Self; 5] = [
        Self::Burn,
        Self::Rate,
        Self::Calls(CallFigure::Retries),
        Self::Calls(CallFigure::Fallback),
        Self::Breakers,
    ];
    /// The figures at the top of a service's page.
    pub const OF_SERVICE: [Self; 6] = [
        Self::BurnNow,
        Self::Burn,
        Self::Rate,
        Self::Failed,
        Self::Calls(CallFigure::Retries),
        Self::Calls(CallFigure::Fallback),
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::BurnNow => "Burn now",
            Self::Burn => "Burn 5m / 1h",
            Self::Rate => "Req/s",
            Self::Failed => "Failed",
            Self::Calls(figure) => figure.title(),
            Self::Breakers => "Breakers",
        }
    }

    pub fn definition(self) -> &'static str {
        match self {
            Self::BurnNow => {
                "How fast the worst SLO used up its allowance of bad requests in the last minute. 1× is sustainable."
            }
            Self::Burn => {
                "How fast the worst SLO used up its allowance of bad requests, over 5 minutes and over an hour. 1× is sustainable."
            }
            Self::Rate => "The requests that the service received each second.",
            Self::Failed => "The share of the service's requests that failed or were refused.",
            Self::Calls(figure) => figure.definition(),
            Self::Breakers => {
                "Each instance has a breaker for each dependency. An open one rejects calls, and a half-open one lets a few through as a test."
            }
        }
    }

    pub fn value(self, service: &ServiceSummary) -> String {
        let health = &service.health;
        match self {
            Self::BurnNow => {
                let burn = health.burn.as_ref().and_then(|burn| burn.last_minute);
                burn.map_or(DASH.into(), times)
            }
            Self::Burn => health.burn_pair(),
            Self::Rate => health.per_second(),
            Self::Failed => {
                let requests = health.requests.filter(|requests| requests.total > 0);
                requests.map_or(DASH.into(), |requests| {
                    share(requests.failed, requests.total)
                })
            }
            Self::Calls(figure) => figure.value(health.calls.as_ref()),
            Self::Breakers => service.breakers_in_short(),
        }
    }

    pub fn explain(self, service: &ServiceSummary) -> String {
        let health = &service.health;
        let counts = match self {
            Self::BurnNow | Self::Burn => Some(match &health.burn {
                Some(burn) => format!("That is SLO {}: {}.", burn.slo, burn.hour.sentence()),
                None => "This service has no SLO with figures.".into(),
            }),
            Self::Rate | Self::Failed => health.requests.map(|requests| {
                format!(
                    "In the last {:.0} s, {} of {} failed or were refused.",
                    requests.seconds,
                    grouped(requests.failed),
                    count(requests.total, "request")
                )
            }),
            Self::Calls(figure) => health.calls.and_then(|calls| figure.counts(&calls)),
            Self::Breakers => {
                let all: u32 = health.breakers.values().sum();
                Some(format!("This service reports {}.", count(all, "breaker")))
            }
        };
        explanation(self.definition(), counts)
    }
}

fn explanation(definition: &str, counts: Option<String>) -> String {
    format!("{definition} {}", counts.as_deref().unwrap_or(NOT_REPORTED))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_share_is_explained_by_its_part_and_its_base() {
        let calls: Calls = serde_json::from_value(json!({
            "reported_by": "agent", "seconds": 60.0, "originals": 5000,
            "retries": { "min": 1000, "max": 1000 }, "answered": 600, "failed": 600, "rejected": 4800,
        }))
        .unwrap();
        let explained = CallFigure::ALL.map(|figure| {
            let explanation = figure.explain(Some(&calls));
            let counts = explanation.strip_prefix(figure.definition()).unwrap();
            format!("{}{counts}", figure.value(Some(&calls)))
        });

        assert_eq!(
            explained,
            [
                "83 In the last 60 s: 5,000 calls.",
                "10% In the last 60 s: 600 of 6,000 attempts.",
                "80% In the last 60 s: 4,800 of 6,000 attempts.",
                "+20% In the last 60 s: 1,000 extra attempts for 5,000 calls.",
                "– It is not reported, which does not mean that it is zero.",
            ]
        );
    }
}
