//! This crate turns what agents and scraped targets report into time series, and judges a service's
//! health from them. It does no I/O.
//!
//! Data passes through these stages:
//!
//! 1. `sources` turns an agent's status or a Prometheus scrape into a [`CumulativeSample`] of
//!    cumulative totals.
//! 2. [`DeltaTracker`] subtracts each instance's previous totals, and spreads the difference over
//!    steps of five seconds in a [`SeriesSet`].
//! 3. `window` keeps the recent steps in memory, and `health` assesses the service from them.
//!    It also finds what is going wrong in the latest of them, for a diagnosis.
//! 4. [`Tier`] cuts the steps into blocks, which `pack` encodes for the store. Old blocks are
//!    rolled up into coarser tiers, and `peaks` keeps the highest values that they had.
//!
//! The crate is internal and changes without notice, but what it has stored must stay readable. The
//! order of the fields of a stored type is part of the format. Times are milliseconds since 1970.

pub mod breaker_timeline;
pub mod charts;
mod contents;
mod delta_tracker;
pub mod effects;
pub mod health;
mod key;
pub mod label_groups;
mod metric_values;
mod outliers;
pub mod pack;
mod pages;
pub mod peaks;
pub mod row;
mod series_set;
pub mod service_telemetry;
pub mod sources;
#[cfg(test)]
mod tests;
mod tier;
pub mod traffic_totals;
pub mod troubles;
pub mod window;
pub mod window_totals;

pub use contents::BlockContents;
pub use delta_tracker::{
    Breaker, BreakerInterval, CumulativeSample, Delta, DeltaTracker, Instance, MAX_PER_MILLISECOND,
    MAX_SERIES,
};
pub use metric_values::{Column, MetricValues};
pub use pack::{DecodeError, pack, unpack};
pub use pages::{CursorPages, PageWrite};
pub use series_set::{Key, SeriesSet, Step, Subject, floor};
pub use tier::{Block, Part, TIERS, Tier};

pub const STEP: i64 = 5_000;
pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
pub const ALWAYS: std::ops::Range<i64> = i64::MIN..i64::MAX;
