//! The clock, and what is due.

use std::{
    cmp::{Ordering, Reverse},
    collections::{BinaryHeap, VecDeque},
};

use fusebox_engine::Tick;

/// Events come in order of time, and at one time in the order that they were added.
pub struct Agenda<E> {
    pub now: Tick,
    /// What follows at once from the last event. It goes before anything in `later`.
    next: VecDeque<E>,
    later: BinaryHeap<Reverse<Due<E>>>,
    added: u64,
}

struct Due<E>((Tick, u64), E);

impl<E> Agenda<E> {
    pub fn new() -> Self {
        Self { now: Tick::START, next: VecDeque::new(), later: BinaryHeap::new(), added: 0 }
    }

    pub fn then(&mut self, event: E) {
        self.next.push_back(event);
    }

    pub fn at(&mut self, time: Tick, event: E) {
        self.added += 1;
        self.later.push(Reverse(Due((time, self.added), event)));
    }

    pub fn pop(&mut self) -> Option<E> {
        self.next.pop_front().or_else(|| {
            let Reverse(Due((time, _), event)) = self.later.pop()?;
            self.now = time;
            Some(event)
        })
    }

    pub fn len(&self) -> usize {
        self.next.len() + self.later.len()
    }
}

impl<E> PartialEq for Due<E> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<E> Eq for Due<E> {}

impl<E> PartialOrd for Due<E> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<E> Ord for Due<E> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}
