//! Telemetry: what agents and scrapes report, as the state of each service now and as its history.
//!
//! Readings wait in a service's [`Watch`]. Every 5 s they go into its ledger, in memory, from which the first screen
//! is answered even while the store is down, and then into the stored history, from which charts are drawn. Each of
//! the two follows the totals with its own cursors, so neither counts anything twice.

pub mod keeper;
pub mod metrics;
pub mod recent;
pub mod routes;
pub mod stretch;

use std::sync::atomic::AtomicI64;

use fusebox_store::history::History;

/// The stored history of every service's traffic.
pub struct Telemetry {
    pub history: History,
    /// When history was last saved, in milliseconds since 1970.
    pub saved_at: AtomicI64,
}
