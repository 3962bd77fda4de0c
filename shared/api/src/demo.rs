//! Describes the demo's lessons and its fault panel, which let a visitor break the demo shop and
//! watch Fusebox respond. Their routes exist only under `fusebox demo`.

use fusebox_shared::{Name, string_enum, wire};

string_enum! {
    /// How a service of the demo shop misbehaves.
    pub enum Fault {
        None = "none",
        Slow = "slow",
        /// Each instance serves one request at a time, and slowly, so that the rest queue.
        Overloaded = "overloaded",
        Failing = "failing",
    }
}

string_enum! {
    /// An incident that the demo can stage.
    pub enum Lesson {
        FailingDependency = "failing_dependency",
        RetryStorm = "retry_storm",
        BadRollout = "bad_rollout",
        Overload = "overload",
    }
}

wire! {
    /// How far the demo's staged incident has come.
    #[derive(Copy)]
    pub struct LessonState {
        /// The lesson that is running, or null if none is.
        pub lesson: Option<Lesson>,
        /// Whether the cause of its trouble has gone.
        pub is_fixed: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct StartLesson {
        pub lesson: Lesson,
    }

    /// One service of the demo shop, with figures that it counted itself, independently of its
    /// agents.
    pub struct ShopService {
        pub name: Name,
        pub fault: Fault,
        /// The number of requests received since the demo began.
        pub received: u64,
        /// The latest traffic. It is null until two seconds have been measured.
        pub recent: Option<ShopTraffic>,
    }

    /// The requests that were answered in the last two seconds.
    #[derive(Copy)]
    pub struct ShopTraffic {
        pub per_second: f64,
        pub answered: u64,
        pub failed: u64,
        /// The mean latency, or null if there were no requests.
        pub mean_ms: Option<f64>,
    }

    #[serde(deny_unknown_fields)]
    pub struct SetFault {
        pub fault: Fault,
    }
}
