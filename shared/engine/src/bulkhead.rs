//! Limits the attempts in flight, with a queue that is served in order.
//!
//! # When settings change
//! Nothing is cancelled. A smaller bulkhead admits nobody until it has drained, and a larger one promotes those
//! who wait. Attempts are counted even with no limit, so a new limit knows of those already in flight.

use std::collections::BTreeMap;

use fusebox_shared::policy::Bulkhead as Settings;

/// `W` is whatever the driver needs to wake a call that waits.
pub struct Bulkhead<W> {
    pub in_flight: u32,
    queue: BTreeMap<u64, W>,
    tickets: u64,
}

impl<W> Bulkhead<W> {
    pub fn new() -> Self {
        Self { in_flight: 0, queue: BTreeMap::new(), tickets: 0 }
    }

    #[cfg(test)]
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    fn has_room(&self, settings: Option<&Settings>) -> bool {
        settings.is_none_or(|settings| self.in_flight < settings.max_concurrent)
    }

    pub fn is_free(&self, settings: Option<&Settings>) -> bool {
        self.queue.is_empty() && self.has_room(settings)
    }

    /// Gives a ticket, unless the queue is full.
    pub fn enqueue(&mut self, settings: &Settings, waiter: impl FnOnce() -> W) -> Option<u64> {
        (self.queue.len() < settings.max_queued as usize).then(|| {
            self.tickets += 1;
            self.queue.insert(self.tickets, waiter());
            self.tickets
        })
    }

    /// Gives a free place to the first in the queue.
    pub fn promote(&mut self, settings: Option<&Settings>) -> Option<W> {
        if self.queue.is_empty() || !self.has_room(settings) {
            return None;
        }
        self.in_flight += 1;
        self.queue.pop_first().map(|(_, waiter)| waiter)
    }

    /// Takes a ticket back, and tells whether it had been given a place.
    pub fn redeem(&mut self, ticket: u64) -> bool {
        self.queue.remove(&ticket).is_none()
    }
}
