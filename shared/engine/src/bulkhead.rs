//! A bulkhead limits the requests in flight to one dependency, so that a slow dependency cannot tie
//! up the whole service. Calls over the limit may wait in a queue, which is served in order.
//!
//! # When settings change
//! No request is cancelled. A smaller bulkhead admits nobody until it has drained, and a larger one
//! admits the calls that wait. Requests are counted even when there is no limit, so that a new
//! limit takes account of those already in flight.

use std::{collections::BTreeMap, time::Duration};

use fusebox_shared::policy::Bulkhead as Settings;

use crate::{
    adaptive::{AdaptiveLimit, Ending},
    tick::Tick,
};

/// `W` is whatever the host needs in order to wake a call that waits.
pub struct Bulkhead<W> {
    in_flight: u32,
    /// The streams among those. They do not end sooner if there are fewer, so an adaptive limit
    /// leaves them out.
    streams: u32,
    pub adaptive: Option<AdaptiveLimit>,
    /// The calls that wait, by ticket number.
    queue: BTreeMap<u64, W>,
    last_ticket: u64,
}

impl<W> Bulkhead<W> {
    pub fn new() -> Self {
        Self {
            in_flight: 0,
            streams: 0,
            adaptive: None,
            queue: BTreeMap::new(),
            last_ticket: 0,
        }
    }

    /// Returns the number of permits that are out, and the length of the queue.
    #[cfg(test)]
    pub fn load(&self) -> (u32, usize) {
        (self.in_flight, self.queue.len())
    }

    fn has_room(&self, settings: Option<&Settings>) -> bool {
        let max_concurrent = settings.and_then(|settings| settings.max_concurrent);
        let adaptive = self.adaptive.as_ref();
        max_concurrent.is_none_or(|limit| self.in_flight < limit)
            && adaptive.is_none_or(|own| self.in_flight - self.streams < own.limit())
    }

    /// Returns the limit that is in force now.
    pub fn limit(&self, settings: &Settings) -> Option<u32> {
        self.adaptive
            .as_ref()
            .map(AdaptiveLimit::limit)
            .or(settings.max_concurrent)
    }

    /// Returns whether a new request may take a permit without passing any call in the queue.
    pub fn is_free(&self, settings: Option<&Settings>) -> bool {
        self.queue.is_empty() && self.has_room(settings)
    }

    pub fn acquire(&mut self) {
        self.in_flight += 1;
    }

    pub fn release(&mut self) {
        self.in_flight -= 1;
    }

    /// Says that a request which holds a permit is a stream.
    pub fn begin_stream(&mut self) {
        self.streams += 1;
    }

    pub fn end_stream(&mut self) {
        self.streams -= 1;
    }

    /// Tells an adaptive limit about a request that is not a stream, before its permit is released.
    #[inline]
    pub fn record(&mut self, latency: Duration, ending: Ending, now: Tick) {
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.record(latency, ending, self.in_flight - self.streams, now);
        }
    }

    /// Adds a call to the queue and returns its ticket number, unless the queue is full.
    pub fn enqueue(&mut self, settings: &Settings, waker: W) -> Option<u64> {
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.record_refusal();
        }
        if self.queue.len() >= settings.max_queued as usize {
            return None;
        }
        self.last_ticket += 1;
        self.queue.insert(self.last_ticket, waker);
        Some(self.last_ticket)
    }

    /// Returns the waker of a call that is still in the queue.
    pub fn waker_mut(&mut self, ticket: u64) -> Option<&mut W> {
        self.queue.get_mut(&ticket)
    }

    /// Gives a free permit to the first call in the queue, and returns that call's waker.
    #[inline]
    pub fn promote(&mut self, settings: Option<&Settings>) -> Option<W> {
        if self.queue.is_empty() || !self.has_room(settings) {
            return None;
        }
        self.acquire();
        self.queue.pop_first().map(|(_, waker)| waker)
    }

    /// Takes a ticket back. Returns true if its call had been promoted, and so holds a permit.
    pub fn redeem(&mut self, ticket: u64) -> bool {
        self.queue.remove(&ticket).is_none()
    }
}
