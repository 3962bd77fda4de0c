//! Describes how a service is doing against its SLOs. The `slo` module calculates these values.

use std::time::Duration;

use fusebox_shared::{
    Name, string_enum,
    text::{share, times},
    time::humanize,
    wire,
};

/// Returns how many seconds of data are needed to judge the budget of a period of this many.
///
/// The budget is a share of the whole period's requests. Measured against only the first minutes'
/// requests, any incident would seem to have spent it many times over.
pub(crate) fn seconds_to_judge(period: u64) -> u64 {
    period / 10
}

string_enum! {
    /// Whether an alert needs a person now, or can wait for a ticket.
    pub enum Severity {
        Page = "page",
        Ticket = "ticket",
    }
}

string_enum! {
    /// The state of a burn alert. The worst state is listed first.
    pub enum AlertState {
        /// Both windows burn faster than the factor.
        Firing = "firing",
        /// Nothing was reported in the short window.
        NoData = "no_data",
        /// The long window has fewer than 20 requests.
        TooFew = "too_few",
        Quiet = "quiet",
    }
}

wire! {
    /// How a service is doing against one SLO.
    pub struct SloStatus {
        pub name: Name,
        /// The percentage of requests that must be good.
        pub target: f64,
        /// For a latency SLO, the time within which a request must succeed to be good.
        pub under_ms: Option<f64>,
        pub last_minute: Window,
        pub period: Window,
        /// The share of the period's error budget that is left. It is 1 if none is spent, and below
        /// 0 once it is overspent. It is null if no request was counted, or if `too_early` is true.
        pub budget_left: Option<f64>,
        /// True while less than a tenth of the period has data, which is too little to judge the
        /// budget by. Burn rates and alerts do not wait for this.
        #[serde(default)]
        pub too_early: bool,
        /// How long the budget would last at the last hour's burn rate. It is null if that rate
        /// would never spend it, if it is already spent, or if `budget_left` is null.
        pub exhausted_in_seconds: Option<u64>,
        /// The burn alerts, fastest first.
        pub alerts: Vec<Alert>,
    }

    /// A burn alert. It fires when both of its windows burn faster than its factor.
    #[derive(Copy)]
    pub struct Alert {
        pub severity: Severity,
        /// The burn rate above which it fires. It depends on the SLO's target and period.
        pub factor: f64,
        pub long: Window,
        pub short: Window,
        pub state: AlertState,
    }

    /// The requests in a window of time that ends now.
    #[derive(Copy)]
    pub struct Window {
        pub seconds: u64,
        /// How many seconds of the window have data.
        pub covered_seconds: u64,
        pub total: u64,
        pub bad: u64,
        /// The burn rate, which is (bad ÷ total) ÷ (1 − target). It is null if there were no
        /// requests.
        pub burn: Option<f64>,
    }
}

impl Severity {
    pub fn title(self) -> &'static str {
        if self == Self::Page { "Page" } else { "Ticket" }
    }
}

impl Window {
    /// Formats the length of the window, as in "1 h".
    pub fn length(&self) -> String {
        humanize(Duration::from_secs(self.seconds))
    }

    /// Says how little of the window has data, as in "data for 12 min". Returns `None` if 95% or
    /// more of it has.
    pub fn shortfall(&self) -> Option<String> {
        match self.covered_seconds {
            0 => Some("no data".into()),
            covered if covered * 20 >= self.seconds * 19 => None,
            covered => Some(format!(
                "data for {}",
                humanize(Duration::from_secs(covered))
            )),
        }
    }

    /// Describes the burn rate, as in "21× over 1 h (data for 12 min)".
    pub fn sentence(&self) -> String {
        let shortfall = self
            .shortfall()
            .map(|words| format!(" ({words})"))
            .unwrap_or_default();
        format!(
            "{} over {}{shortfall}",
            self.burn.map_or("–".into(), times),
            self.length()
        )
    }
}

impl SloStatus {
    /// Returns the fastest alert that is firing.
    pub fn firing(&self) -> Option<&Alert> {
        self.alerts
            .iter()
            .find(|alert| alert.state == AlertState::Firing)
    }

    pub fn is_paging(&self) -> bool {
        self.firing()
            .is_some_and(|alert| alert.severity == Severity::Page)
    }

    /// Returns the burn rate above which the fastest alert pages.
    pub fn paging_factor(&self) -> f64 {
        self.alerts
            .first()
            .map_or(f64::INFINITY, |fastest| fastest.factor)
    }

    /// Returns a sort key that is greater for a worse SLO. It compares the fastest alert that is
    /// firing, and then how near the present burn rate is to paging. Burn rates alone cannot be
    /// compared, because each SLO has its own factors.
    pub fn urgency(&self) -> (Option<usize>, Option<f64>) {
        let firing = self
            .alerts
            .iter()
            .rev()
            .rposition(|alert| alert.state == AlertState::Firing);
        let five_minutes = self.alerts.first().and_then(|fastest| fastest.short.burn);
        let burn_rate = five_minutes
            .into_iter()
            .chain(self.last_minute.burn)
            .reduce(f64::max);
        (
            firing,
            burn_rate.map(|burn_rate| burn_rate / self.paging_factor()),
        )
    }

    /// Describes the objective, as in "99% of requests succeed within 500 ms, over 30 d".
    pub fn objective(&self) -> String {
        let good = self
            .under_ms
            .map_or("succeed".into(), |ms| format!("succeed within {ms} ms"));
        format!(
            "{}% of requests {good}, over {}",
            self.target,
            self.period.length()
        )
    }

    /// Names the budget by its period, as in "30-day error budget".
    pub fn budget_name(&self) -> String {
        const DAY: u64 = 24 * 60 * 60;
        match self.period.seconds {
            seconds if seconds.is_multiple_of(DAY) => format!("{}-day error budget", seconds / DAY),
            _ => format!("error budget for {}", self.period.length()),
        }
    }

    /// Describes the budget, as in "82% of the 30-day error budget is left, enough for 9 h at the
    /// last hour's burn". It says how much data there is, unless that covers the period.
    pub fn budget(&self) -> String {
        let name = self.budget_name();
        let length = |seconds| humanize(Duration::from_secs(seconds));
        let state = match self.budget_left {
            _ if self.period.total == 0 => return "No request has been counted".into(),
            None => {
                return format!(
                    "It is too early to judge the {name}. That needs {} of data, and there is {}",
                    length(seconds_to_judge(self.period.seconds)),
                    length(self.period.covered_seconds)
                );
            }
            Some(left) if left <= 0.0 => format!(
                "The {name} is spent: {} as many requests were bad as the SLO allows",
                times(1.0 - left)
            ),
            Some(left) => {
                let lasts = self.exhausted_in_seconds.map(|seconds| {
                    format!(", enough for {} at the last hour's burn", length(seconds))
                });
                let left = share((left * 1e6) as u64, 1_000_000);
                format!("{left} of the {name} is left{}", lasts.unwrap_or_default())
            }
        };
        match self.period.shortfall() {
            Some(data) => format!("{state} ({data})"),
            None => state,
        }
    }
}
