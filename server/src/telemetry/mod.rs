//! Telemetry: what agents and scrapes report, as the state of each service now and as its history.
//!
//! Readings wait in a service's [`Watch`]. Every 5 s they go into its ledger, in memory, from which the first screen
//! is answered even while the store is down, and then into the stored history, from which charts are drawn. Each of
//! the two follows the totals with its own cursors, so neither counts anything twice.

mod assess;
mod charts;
mod effects;
mod figures;
pub mod intake;
pub mod keeper;
mod lanes;
mod ledger;
pub mod metrics;
mod peers;
pub mod recent;
pub mod routes;
pub mod stretch;
#[cfg(test)]
mod tests;
mod watch;

pub use assess::{Assessment, unreported};
pub use effects::Effects;
pub use figures::{Figures, served};
pub use ledger::Ledger;
pub use watch::Watch;
