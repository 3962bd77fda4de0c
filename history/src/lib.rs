//! How cumulative reports become steps of time, and how steps are rolled up and packed. No I/O.
//!
//! ```text
//! Reading ── Cursors ──▶ Sheet of 5 s steps ── Tier::blocks ──▶ packed rows ── rolled up ──▶ coarser tiers
//! ```
//!
//! Internal: this crate changes without notice, but what it has stored must stay readable. Times are milliseconds
//! since 1970.

mod cells;
pub mod charts;
mod contents;
mod cursor;
pub mod effects;
pub mod figures;
pub mod health;
mod key;
pub mod lanes;
mod outliers;
pub mod pack;
mod pages;
pub mod row;
mod sheet;
pub mod sources;
pub mod stretch;
#[cfg(test)]
mod tests;
mod tier;
pub mod watch;
pub mod window;

pub use cells::{Cells, Column};
pub use contents::BlockContents;
pub use cursor::{Breaker, Cursors, Growth, Instance, MOST_PER_MILLISECOND, MOST_SERIES, Reading, Span};
pub use pack::{Damaged, pack, unpack};
pub use pages::{CursorPages, PageWrite};
pub use sheet::{Key, Sheet, Step, Subject, floor};
pub use tier::{Block, Part, TIERS, Tier};

pub const STEP: i64 = 5_000;
pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
pub const ALWAYS: std::ops::Range<i64> = i64::MIN..i64::MAX;
