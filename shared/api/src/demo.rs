//! The demo's fault panel. These routes exist only under `fusebox demo`.

use fusebox_shared::{Name, wire, words};

words! {
    pub enum Fault {
        None = "none",
        Slow = "slow",
        /// Each instance serves one request at a time, and slowly, so that the rest queue.
        Overloaded = "overloaded",
        Failing = "failing",
    }
}

wire! {
    /// What a shop service counted itself, apart from its agents.
    pub struct ShopService {
        pub name: Name,
        pub fault: Fault,
        /// Requests received since the demo began.
        pub received: u64,
        /// Null until two seconds have been measured.
        pub recent: Option<ShopTraffic>,
    }

    /// Requests answered in the last two seconds.
    #[derive(Copy)]
    pub struct ShopTraffic {
        pub per_second: f64,
        pub answered: u64,
        pub failed: u64,
        /// Null if there were none.
        pub mean_ms: Option<f64>,
    }

    #[serde(deny_unknown_fields)]
    pub struct SetFault {
        pub fault: Fault,
    }
}
