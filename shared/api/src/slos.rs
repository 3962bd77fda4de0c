//! How a service stands against its SLOs.

use std::time::Duration;

use fusebox_shared::{Name, text::times, time::spoken, wire, words};

words! {
    pub enum Severity {
        Page = "page",
        Ticket = "ticket",
    }
}

words! {
    /// Worst first.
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
    pub struct SloStatus {
        pub name: Name,
        /// In percent.
        pub target: f64,
        pub under_ms: Option<f64>,
        pub last_minute: Window,
        pub period: Window,
        /// The share of the period's budget that is left: 1 for all, and below 0 once it is overspent.
        pub budget_left: Option<f64>,
        /// At the last hour's burn. Null if that would never spend it, or if it is spent.
        pub exhausted_in_seconds: Option<u64>,
        /// Fastest first.
        pub alerts: Vec<Alert>,
    }

    #[derive(Copy)]
    pub struct Alert {
        pub severity: Severity,
        /// The burn rate above which it fires. It depends on the SLO's target and period.
        pub factor: f64,
        pub long: Window,
        pub short: Window,
        pub state: AlertState,
    }

    /// The requests of a stretch of time that ends now.
    #[derive(Copy)]
    pub struct Window {
        pub seconds: u64,
        /// How much of it there is data for.
        pub covered_seconds: u64,
        pub total: u64,
        pub bad: u64,
        /// (bad ÷ total) ÷ (1 − target). Null with no requests.
        pub burn: Option<f64>,
    }
}

impl Severity {
    pub fn title(self) -> &'static str {
        if self == Self::Page { "Page" } else { "Ticket" }
    }
}

impl Window {
    /// "1 h".
    pub fn length(&self) -> String {
        spoken(Duration::from_secs(self.seconds))
    }

    /// "data for 12 min of it", or nothing if the data covers nineteen twentieths or more.
    pub fn shortfall(&self) -> Option<String> {
        match self.covered_seconds {
            0 => Some("no data".into()),
            covered if covered * 20 >= self.seconds * 19 => None,
            covered => Some(format!("data for {}", spoken(Duration::from_secs(covered)))),
        }
    }

    /// "21× over 1 h (data for 12 min)".
    pub fn sentence(&self) -> String {
        let shortfall = self.shortfall().map(|words| format!(" ({words})")).unwrap_or_default();
        format!("{} over {}{shortfall}", self.burn.map_or("–".into(), times), self.length())
    }
}

impl SloStatus {
    /// The fastest alert that fires.
    pub fn firing(&self) -> Option<&Alert> {
        self.alerts.iter().find(|alert| alert.state == AlertState::Firing)
    }

    pub fn is_paging(&self) -> bool {
        self.firing().is_some_and(|alert| alert.severity == Severity::Page)
    }

    /// The burn rate above which its fastest alert pages.
    pub fn paging_factor(&self) -> f64 {
        self.alerts.first().map_or(f64::INFINITY, |fastest| fastest.factor)
    }

    /// The greater is the worse: first by the fastest alert that fires, then by how near the present burn is to
    /// paging. Burn rates alone cannot be compared, since each SLO has its own factors.
    pub fn urgency(&self) -> (Option<usize>, Option<f64>) {
        let firing = self.alerts.iter().rev().rposition(|alert| alert.state == AlertState::Firing);
        let five_minutes = self.alerts.first().and_then(|fastest| fastest.short.burn);
        let pace = five_minutes.into_iter().chain(self.last_minute.burn).reduce(f64::max);
        (firing, pace.map(|pace| pace / self.paging_factor()))
    }

    /// "99% of requests within 500 ms, over 30 d".
    pub fn promise(&self) -> String {
        let good = self.under_ms.map_or("succeed".into(), |ms| format!("succeed within {ms} ms"));
        format!("{}% of requests {good}, over {}", self.target, self.period.length())
    }

    /// "82% of the budget is left, enough for 9 h at the last hour's burn".
    pub fn budget(&self) -> String {
        match (self.budget_left, self.exhausted_in_seconds) {
            (None, _) => "No request has been counted".into(),
            (Some(left), _) if left <= 0.0 => format!("The budget is spent, {} over", times(1.0 - left)),
            (Some(left), lasts) => {
                let lasts = lasts.map(|seconds| spoken(Duration::from_secs(seconds)));
                let lasts = lasts.map(|time| format!(", enough for {time} at the last hour's burn"));
                let left = fusebox_shared::text::share((left * 1e6) as u64, 1_000_000);
                format!("{left} of the budget is left{}", lasts.unwrap_or_default())
            }
        }
    }
}
