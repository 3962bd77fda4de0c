//! The stated limits. `docs/operations.md` lists them for users.

use std::time::Duration;

pub const MIB: usize = 1024 * 1024;

pub const NAME_CHARS: usize = 128;
pub const REASON_CHARS: usize = 1000;
pub const PASSWORD_MIN_CHARS: usize = 12;

/// One service's document.
pub const POLICY_BYTES: usize = MIB;
/// All the files of one `apply`.
pub const APPLY_BYTES: usize = 8 * MIB;
/// In one environment.
pub const SERVICES: usize = 10_000;
pub const DEPENDENCIES: usize = 500;
pub const SWITCHES: usize = 500;
pub const SLOS: usize = 100;

pub const REPORT_BYTES: usize = MIB;
/// Switches that one agent counts: every declared one, and as many undeclared.
pub const REPORTED_SWITCHES: usize = 2 * SWITCHES;
/// Dependencies that one agent reports without the policy naming them.
pub const UNDECLARED_DEPENDENCIES: usize = 100;
/// The buckets of one agent's inbound rate limit. The least recently used go first.
pub const RATE_KEYS: usize = 10_000;
/// What one scrape may answer.
pub const SCRAPE_BYTES: usize = 32 * MIB;
/// A snapshot as sent or stored. A policy grows when it is written as JSON.
pub const SNAPSHOT_BYTES: usize = 8 * MIB;

pub const LONGEST_OVERRIDE: Duration = Duration::from_secs(30 * 86_400);
