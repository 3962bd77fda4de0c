//! The stored history of every service's traffic, and the reads of it that use cases share.
//!
//! Readings from agents and scrapes first wait in their service's inbox. Every 5 s they are added
//! to its figures in memory, which answer the first screen even while the store is down. They are
//! then added to the stored history, from which charts are drawn. Memory and the store each
//! remember the last totals that they saw, so neither counts anything twice.

pub mod recent;
pub mod stored_window;

use std::sync::atomic::AtomicI64;

use fusebox_store::{Store, history::History};
use tokio::sync::Notify;

pub struct Telemetry {
    pub history: History,
    /// When history was last saved, in milliseconds since 1970.
    pub saved_at: AtomicI64,
    /// Notified when readings have been aggregated in memory, and so are ready to be stored.
    pub aggregated: Notify,
}

impl Telemetry {
    pub fn new(store: &Store) -> Self {
        Self {
            history: History::beside(store),
            saved_at: AtomicI64::default(),
            aggregated: Notify::new(),
        }
    }
}
