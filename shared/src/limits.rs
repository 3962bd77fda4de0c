//! The limits on the size and number of things that Fusebox accepts. They are defined once, so that
//! the server, the agent and the dashboard refuse the same input. `docs/limits.md` lists them for
//! users.

use std::time::Duration;

pub const MIB: usize = 1024 * 1024;

pub const NAME_CHARS: usize = 128;
pub const REASON_CHARS: usize = 1000;
pub const PASSWORD_MIN_CHARS: usize = 12;

/// The largest policy document of one service.
pub const POLICY_BYTES: usize = MIB;
/// The largest total size of the files in one `apply`.
pub const APPLY_BYTES: usize = 8 * MIB;
/// The most services in one environment.
pub const SERVICES: usize = 10_000;
pub const DEPENDENCIES: usize = 500;
pub const SWITCHES: usize = 500;
pub const SLOS: usize = 100;
/// The most routes of one dependency, and of one service's inbound requests.
pub const ROUTES: usize = 50;
/// The most partitions that one breaker tells apart. Calls to any others share one breaker.
pub const PARTITIONS: usize = 64;
/// The most routes and partitions that one agent reports. It enforces all of them.
pub const REPORTED_SLICES: usize = 300;
/// The most labels that one agent carries, and that one selector names.
pub const LABELS: usize = 8;
/// The longest name or value of a label.
pub const LABEL_CHARS: usize = 63;
/// The most keys that one override is limited to.
pub const OVERRIDE_KEYS: usize = 100;
pub const KEY_BYTES: usize = 256;
/// The most guards in one policy.
pub const GUARDS: usize = 50;
/// The most switches and dependencies that one guard names.
pub const GUARD_MEMBERS: usize = 20;
pub const DEGRADED_BODY_BYTES: usize = 64 * 1024;

pub const REPORT_BYTES: usize = MIB;
/// The most switches that one agent counts: every declared one, and as many undeclared ones again.
pub const REPORTED_SWITCHES: usize = 2 * SWITCHES;
/// The most dependencies that one agent reports although its policy does not name them.
pub const UNDECLARED_DEPENDENCIES: usize = 100;
/// The most keys that one agent's inbound rate limit tracks. The least recently used key is dropped
/// first.
pub const RATE_KEYS: usize = 10_000;
/// The most keys of a quota that one agent asks a share of.
pub const QUOTA_KEYS: usize = 20;
/// The most quotas that one agent asks a share of, with each key counted as one.
pub const REPORTED_QUOTAS: usize = 1000;
/// The largest response that a scrape accepts.
pub const SCRAPE_BYTES: usize = 32 * MIB;
/// The largest snapshot that is sent or stored. It is above the limit for a policy, because a
/// policy grows when it is written as JSON.
pub const SNAPSHOT_BYTES: usize = 8 * MIB;

pub const MAX_OVERRIDE_DURATION: Duration = Duration::from_secs(30 * 86_400);
