//! A discrete-event simulation has no real clock. It jumps from one scheduled event to the next,
//! and this queue keeps those events in order.

use std::{
    cmp::{Ordering, Reverse},
    collections::{BinaryHeap, VecDeque},
};

use fusebox_engine::Tick;

/// Events come out in order of time. Those at the same time come out in the order they were added.
pub struct EventQueue<E> {
    pub now: Tick,
    /// These follow directly from the last event, and go before any scheduled one.
    immediate: VecDeque<E>,
    scheduled: BinaryHeap<Reverse<Scheduled<E>>>,
    last_sequence: u64,
}

struct Scheduled<E> {
    time: Tick,
    sequence: u64,
    event: E,
}

impl<E> EventQueue<E> {
    pub fn new() -> Self {
        Self {
            now: Tick::START,
            immediate: VecDeque::new(),
            scheduled: BinaryHeap::new(),
            last_sequence: 0,
        }
    }

    pub fn push_immediate(&mut self, event: E) {
        self.immediate.push_back(event);
    }

    pub fn schedule(&mut self, time: Tick, event: E) {
        self.last_sequence += 1;
        self.scheduled.push(Reverse(Scheduled {
            time,
            sequence: self.last_sequence,
            event,
        }));
    }

    /// Takes the next event, and moves the clock to its time.
    pub fn pop(&mut self) -> Option<E> {
        if let Some(event) = self.immediate.pop_front() {
            return Some(event);
        }
        let Reverse(next) = self.scheduled.pop()?;
        self.now = next.time;
        Some(next.event)
    }

    pub fn len(&self) -> usize {
        self.immediate.len() + self.scheduled.len()
    }
}

impl<E> PartialEq for Scheduled<E> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<E> Eq for Scheduled<E> {}

impl<E> PartialOrd for Scheduled<E> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<E> Ord for Scheduled<E> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.time, self.sequence).cmp(&(other.time, other.sequence))
    }
}
