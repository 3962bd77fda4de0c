//! Describes the health of a service and its calls, from the last minute's traffic. A null figure
//! means that the source did not report it. It never means zero, because missing data must not look
//! healthy.

use std::collections::BTreeMap;

use fusebox_shared::{
    Name, Time,
    control::ControlState,
    protocol::BreakerState,
    string_enum,
    text::{count, figure, share},
    wire,
};

use crate::{Figure, Reporter, ServiceState, Window, slo::MIN_SAMPLE_SIZE};

string_enum! {
    /// A kind of traffic whose failures a proxy's metrics cannot all show. The failures that they
    /// do show are only a minimum.
    pub enum BlindSpot {
        Grpc = "grpc",
        Tcp = "tcp",
        Hosts = "hosts",
    }
}

wire! {
    /// The health of one service.
    pub struct Health {
        /// The state of the service judged by its traffic alone, ignoring overrides.
        pub condition: ServiceState,
        pub why: String,
        /// When the condition began, or null if that was before the server started.
        pub since: Option<Time>,
        /// When data was last reported, or null if none ever was.
        pub last_data: Option<Time>,
        /// True if the service is scraped and has no agent, so that no policy or override reaches
        /// it.
        pub observed_only: bool,
        pub requests: Option<Requests>,
        /// The calls to all its dependencies together.
        pub calls: Option<Calls>,
        /// The number of breakers in each state. Each instance has one breaker for each dependency.
        pub breakers: BTreeMap<BreakerState, u32>,
        /// The burn rate of the SLO that is doing worst.
        pub burn: Option<Burn>,
        pub sparkline: Sparkline,
    }

    /// Requests per second over the last 15 minutes, in steps of 30 s. If no requests are reported,
    /// it shows calls instead. Null is a gap in the data.
    #[derive(Default)]
    pub struct Sparkline {
        pub all: Vec<Option<f32>>,
        pub bad: Vec<Option<f32>>,
    }

    /// How fast one SLO is spending its error budget. At 1, the budget lasts exactly its period.
    pub struct Burn {
        pub slo: Name,
        pub last_minute: Option<f64>,
        pub five_minutes: Option<f64>,
        pub hour: Window,
    }

    /// Inbound requests in the last minute.
    #[derive(Copy)]
    pub struct Requests {
        pub reported_by: Reporter,
        /// How many seconds of the minute have data.
        pub seconds: f64,
        pub total: u64,
        /// The requests that failed or were shed.
        pub failed: u64,
        pub degraded: Option<u64>,
        pub blind_spot: Option<BlindSpot>,
    }

    /// Outbound calls in the last minute.
    #[derive(Copy)]
    pub struct Calls {
        pub reported_by: Reporter,
        /// How many seconds of the minute have data.
        pub seconds: f64,
        /// The calls that the service made, not counting retries and hedges.
        pub originals: Option<u64>,
        pub retries: Option<Bounds>,
        pub hedges: Option<u64>,
        /// The attempts that got a real answer from the dependency.
        pub answered: Option<u64>,
        pub failed: Option<u64>,
        pub rejected: Option<u64>,
        pub fallbacks: Option<u64>,
        /// The attempts that began a stream. They count as answered or failed only when they end.
        #[serde(default)]
        pub streams: u64,
        pub blind_spot: Option<BlindSpot>,
    }

    /// A count that a source may give only as a range. It is exact if `min` equals `max`.
    #[derive(Copy)]
    pub struct Bounds {
        pub min: u64,
        /// The upper bound, or null if the source gives none.
        pub max: Option<u64>,
    }

    /// One service's calls to one dependency.
    pub struct Edge {
        pub service: Name,
        /// The name of the dependency, as the policy or the scraped source spells it.
        pub dependency: String,
        /// The service that the dependency refers to in the call graph.
        pub callee: String,
        pub calls: Option<Calls>,
        /// The number of instances whose breaker has measured each state.
        pub breakers: BTreeMap<BreakerState, u32>,
        /// Why the worst of those breakers is not closed.
        pub why: Option<String>,
        /// When that breaker entered its state.
        pub since: Option<Time>,
        /// The state that an override forces the breaker into, if any.
        pub forced: Option<ControlState>,
        /// Envoy's outlier ejections, which it has in place of a breaker.
        pub hosts: Option<Hosts>,
    }

    /// How many of a cluster's hosts Envoy has ejected.
    #[derive(Copy)]
    pub struct Hosts {
        pub ejected: u64,
        pub total: u64,
    }

    /// An instance that differs from its peers.
    pub struct Outlier {
        pub instance: String,
        /// The dependency whose calls differ, or null if the inbound requests do.
        pub dependency: Option<String>,
        pub why: String,
    }
}

/// What a table shows for a figure that was not reported.
const DASH: &str = "–";

impl BlindSpot {
    /// Returns the figure that records this blind spot in history.
    pub fn figure(self) -> Figure {
        match self {
            Self::Grpc => Figure::BlindToGrpc,
            Self::Tcp => Figure::BlindToTcp,
            Self::Hosts => Figure::BlindToHosts,
        }
    }

    /// Explains why the failures cannot be seen, and what to turn on to see them.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Grpc => {
                "The traffic is HTTP/2 and may be gRPC, whose errors have status 200. Turn on Envoy's grpc_stats \
                 filter, or the cluster's per_endpoint_stats, which covers plain HTTP/2 too."
            }
            Self::Tcp => {
                "The traffic is TCP, so the proxy sees only failures to connect. If it is HTTP, proxy it as HTTP. \
                 Otherwise count the calls in the service under the same name, with an agent or a breaker."
            }
            Self::Hosts => {
                "Some calls failed, and all hosts outside the mesh are counted together. Turn on Istio's standard \
                 metrics, or declare each host to the mesh."
            }
        }
    }
}

/// Describes one dependency's breakers, as "closed" or "open on 9 of 12 instances". Returns `None`
/// if there are none.
fn breaker_counts(breakers: &BTreeMap<BreakerState, u32>) -> Option<String> {
    let mut tripped = Vec::new();
    for (state, number) in breakers {
        if *state != BreakerState::Closed {
            tripped.push(format!("{} on {number}", state.word()));
        }
    }
    match breakers.values().sum::<u32>() {
        0 => None,
        _ if tripped.is_empty() => Some("closed".into()),
        all => Some(format!(
            "{} of {}",
            tripped.join(" and "),
            count(all, "instance")
        )),
    }
}

impl Calls {
    /// Returns the number of attempts that failed or were rejected, and the number that ended in
    /// any way. Returns `None` if the source reports too little to tell.
    pub fn trouble(&self) -> Option<(u64, u64)> {
        let bad = match (self.failed, self.rejected) {
            (Some(failed), rejected) => failed.saturating_add(rejected.unwrap_or(0)),
            (None, Some(rejected)) if rejected > 0 => rejected,
            // If failures are not reported, a count of zero rejections does not show that all is
            // well.
            (None, _) => return None,
        };
        let mut all = self
            .answered
            .map(|answered| answered.saturating_add(bad))
            .or(self.originals)?
            .max(bad);
        if self.blind_spot.is_some() {
            // Attempts in a blind spot have ended too, but count neither as answered nor as failed.
            let retries = self.retries.map_or(0, |retries| retries.min);
            all = all.max(self.originals.unwrap_or(0).saturating_add(retries));
        }
        Some((bad, all))
    }

    /// Returns [`Self::trouble`] if there were enough attempts to judge, and a tenth or more of
    /// them were bad.
    pub fn strain(&self) -> Option<(u64, u64)> {
        self.trouble()
            .filter(|(bad, all)| *all >= MIN_SAMPLE_SIZE && *bad >= all.div_ceil(10))
    }

    /// Returns the number of calls with no reported outcome, if there are so many that the rest
    /// cannot show the dependency to be healthy.
    ///
    /// In a blind spot, any number is too many. It may even be 0, because the calls within one TCP
    /// connection cannot be counted.
    pub fn unknown_outcomes(&self) -> Option<u64> {
        let calls = self.originals?;
        let ended = [self.answered, self.failed, self.rejected]
            .into_iter()
            .flatten()
            .fold(self.streams, u64::saturating_add);
        let unknown = calls.saturating_sub(ended);
        // An agent counts a call when it begins, so some of its calls are always still in flight.
        let (fewest, threshold) = if self.reported_by == Reporter::Agent {
            (5, calls / 2)
        } else {
            (1, calls / 10)
        };
        let none_is_known = ended == 0 || self.failed.is_none();
        let are_too_many = unknown
            >= if none_is_known {
                fewest
            } else {
                threshold.max(MIN_SAMPLE_SIZE)
            };
        (are_too_many || self.blind_spot.is_some()).then_some(unknown)
    }

    /// Returns the lower and upper bounds of the retries and hedges for each original call.
    pub fn extra(&self) -> Option<(f64, Option<f64>)> {
        let originals = self.originals.filter(|calls| *calls > 0)?;
        let Bounds { min, max } = self.retries?;
        let each = |retries: u64| {
            retries.saturating_add(self.hedges.unwrap_or(0)) as f64 / originals as f64
        };
        Some((each(min), max.map(each)))
    }

    /// Formats the extra load from retries and hedges, as "+9%", "+9–18%", "≥9%" or a dash.
    pub fn retry_share(&self) -> String {
        let percent = |extra: f64| match extra * 100.0 {
            small if small > 0.0 && small < 0.5 => "<1".into(),
            percent => format!("{percent:.0}"),
        };
        match self
            .extra()
            .map(|(min, max)| (percent(min), max.map(percent)))
        {
            None => DASH.into(),
            Some((min, None)) => format!("≥{min}%"),
            Some((min, Some(max))) if min != max => format!("+{min}–{max}%"),
            Some((min, _)) if min.starts_with(['0', '<']) => format!("{min}%"),
            Some((min, _)) => format!("+{min}%"),
        }
    }

    /// Formats the number of attempts for each original call, as "1.09×", "1.09–1.18×" or "≥1.09×".
    pub fn amplification(&self) -> Option<String> {
        let times = |extra: f64| format!("{:.2}", 1.0 + extra);
        self.extra()
            .map(|(min, max)| match (times(min), max.map(times)) {
                (min, None) => format!("≥{min}×"),
                (min, Some(max)) if min != max => format!("{min}–{max}×"),
                (min, _) => format!("{min}×"),
            })
    }

    pub fn fallback_share(&self) -> String {
        self.fallbacks
            .zip(self.originals.filter(|calls| *calls > 0))
            .map_or(DASH.into(), |(part, whole)| share(part, whole))
    }

    /// Returns the number of attempts that were answered, failed or were rejected. The failed and
    /// the rejected share both have this base, so they can be added.
    pub fn ended(&self) -> Option<u64> {
        let ended = self.trouble().map(|(_, all)| all).or(self.originals);
        ended.filter(|ended| *ended > 0)
    }

    /// Formats the share of the attempts that were rejected, as "80%" or a dash.
    pub fn rejected_share(&self) -> String {
        self.rejected
            .zip(self.ended())
            .map_or(DASH.into(), |(part, whole)| share(part, whole))
    }

    /// Formats the share of the attempts that failed, as "40%", "unknown" or a dash. In a blind
    /// spot it is a minimum, as in "≥40%".
    pub fn failed_share(&self) -> String {
        if self.failed.unwrap_or(0) == 0 && self.unknown_outcomes().is_some() {
            return "unknown".into();
        }
        let Some((failed, ended)) = self.failed.zip(self.ended()) else {
            return DASH.into();
        };
        if self.blind_spot.is_none() {
            return share(failed, ended);
        }
        match failed.saturating_mul(100) / ended {
            0 => "unknown".into(),
            100.. => "100%".into(),
            percent => format!("≥{percent}%"),
        }
    }

    /// Names the shares that are not zero, as in "10% failed, 80% rejected".
    pub fn bad_shares(&self) -> String {
        let mut parts = Vec::new();
        if self.failed > Some(0) {
            parts.push(format!("{} failed", self.failed_share()));
        }
        if self.rejected > Some(0) {
            parts.push(format!("{} rejected", self.rejected_share()));
        }
        parts.join(", ")
    }

    pub fn per_second(&self) -> String {
        self.originals.map_or(DASH.into(), |originals| {
            figure(originals as f64 / self.seconds)
        })
    }
}

impl Edge {
    /// Describes the breakers, as "open on 9 of 12 instances", "forced open", "1 of 4 hosts ejected"
    /// or a dash.
    pub fn breakers_sentence(&self) -> String {
        if let Some(forced) = self.forced {
            return forced.state.words();
        }
        let hosts = self
            .hosts
            .map(|Hosts { ejected, total }| format!("{ejected} of {total} hosts ejected"));
        breaker_counts(&self.breakers)
            .or(hosts)
            .unwrap_or(DASH.into())
    }

    /// Returns when the worst breaker entered its state, and why. What a breaker has measured does
    /// not explain it while an override forces it.
    pub fn measured_cause(&self) -> Option<(Time, &str)> {
        let cause = self.since.zip(self.why.as_deref());
        cause.filter(|_| self.forced.is_none())
    }

    /// Whether a breaker is not closed, or a host is ejected.
    pub fn is_tripped(&self) -> bool {
        self.breakers
            .keys()
            .any(|state| *state != BreakerState::Closed)
            || self.hosts.is_some_and(|hosts| hosts.ejected > 0)
    }

    /// See [`Calls::strain`].
    pub fn strain(&self) -> Option<(u64, u64)> {
        self.calls?.strain()
    }

    /// Returns [`Calls::trouble`] if there were too few attempts to count as strain, but most of
    /// them were bad.
    pub fn few_and_failing(&self) -> Option<(u64, u64)> {
        self.calls?
            .trouble()
            .filter(|(bad, all)| *all < MIN_SAMPLE_SIZE && *bad > all / 2)
    }

    /// Why the dependency cannot be called healthy although it is not strained.
    pub fn doubt(&self) -> Option<&'static str> {
        let calls = self.calls?;
        match calls.blind_spot {
            Some(BlindSpot::Grpc) => Some("unknown: may be gRPC"),
            Some(BlindSpot::Tcp) => Some("unknown: plain TCP"),
            Some(BlindSpot::Hosts) => Some("unknown: several hosts"),
            None if calls.unknown_outcomes().is_some() => Some("outcome unknown"),
            None => self.few_and_failing().map(|_| "few calls, most failing"),
        }
    }
}

impl Outlier {
    pub fn sentence(&self) -> String {
        let calling = self
            .dependency
            .as_ref()
            .map(|name| format!(", calling {name}"))
            .unwrap_or_default();
        format!(
            "{} differs from its peers{calling}: {}",
            self.instance, self.why
        )
    }
}

impl Health {
    /// Formats the burn rates over 5 minutes and 1 hour, as in "21× / 15×".
    pub fn burn_pair(&self) -> String {
        let times = |burn: Option<f64>| burn.map_or(DASH.into(), fusebox_shared::text::times);
        let burn = self.burn.as_ref().filter(|burn| burn.hour.burn.is_some());
        burn.map_or(DASH.into(), |burn| {
            format!("{} / {}", times(burn.five_minutes), times(burn.hour.burn))
        })
    }

    pub fn per_second(&self) -> String {
        self.requests.map_or(DASH.into(), |requests| {
            figure(requests.total as f64 / requests.seconds)
        })
    }

    pub fn retry_share(&self) -> String {
        self.calls.map_or(DASH.into(), |calls| calls.retry_share())
    }

    pub fn fallback_share(&self) -> String {
        self.calls
            .map_or(DASH.into(), |calls| calls.fallback_share())
    }

    /// Explains why the service is in its condition. `clock` formats a time in the reader's time
    /// zone.
    pub fn sentence(&self, clock: impl Fn(Time) -> String) -> String {
        match (self.condition, self.last_data) {
            (ServiceState::NoData, Some(last)) => {
                format!("No data since {}. {}", clock(last), self.why)
            }
            _ => self.why.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_a_blind_spot_the_failed_share_is_a_floor() {
        let shown = |failed: u64| {
            let calls = Calls {
                reported_by: Reporter::Envoy,
                seconds: 60.0,
                originals: Some(1000),
                retries: None,
                hedges: None,
                answered: Some(0),
                failed: Some(failed),
                rejected: None,
                fallbacks: None,
                streams: 0,
                blind_spot: Some(BlindSpot::Tcp),
            };
            calls.failed_share()
        };
        assert_eq!(
            [0, 3, 409, 1000].map(shown),
            ["unknown", "unknown", "≥40%", "100%"]
        );
    }

    #[test]
    fn a_stream_that_is_still_open_is_no_unknown_outcome() {
        let unknown = |streams| {
            let calls = serde_json::json!({
                "reported_by": "agent", "seconds": 60.0, "originals": 100, "answered": 0, "failed": 0, "streams": streams,
            });
            serde_json::from_value::<Calls>(calls)
                .unwrap()
                .unknown_outcomes()
        };
        assert_eq!([0, 100].map(unknown), [Some(100), None]);
    }

    #[test]
    fn a_retry_share_is_exact_a_range_a_floor_or_unknown() {
        let shown = |retries: Option<(u64, Option<u64>)>| {
            let calls = Calls {
                reported_by: Reporter::Envoy,
                seconds: 60.0,
                originals: Some(1000),
                retries: retries.map(|(min, max)| Bounds { min, max }),
                hedges: None,
                answered: None,
                failed: None,
                rejected: None,
                fallbacks: None,
                streams: 0,
                blind_spot: None,
            };
            calls.retry_share()
        };
        let counted = [
            (0, Some(0)),
            (1, Some(1)),
            (90, Some(90)),
            (90, Some(2000)),
            (90, None),
        ];
        assert_eq!(
            counted.map(|bounds| shown(Some(bounds))),
            ["0%", "<1%", "+9%", "+9–200%", "≥9%"]
        );
        assert_eq!(shown(None), "–");
    }
}
