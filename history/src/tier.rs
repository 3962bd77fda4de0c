//! Bounds the size of history by keeping older data at coarser resolutions, in three tiers.
//!
//! The tiers hold different counts and not copies: rolling a block up moves it to the next tier. A
//! query adds the tiers together.

use std::collections::BTreeMap;

use crate::{DAY, HOUR, MINUTE, STEP, SeriesSet, floor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tier {
    pub width: i64,
    /// The time that one row holds.
    pub span: i64,
    /// For how long after its end a row stays in this tier.
    pub kept: i64,
}

/// The tiers, from the finest to the coarsest.
pub const TIERS: [Tier; 3] = [
    Tier {
        width: STEP,
        span: MINUTE,
        kept: 16 * MINUTE,
    },
    Tier {
        width: MINUTE,
        span: HOUR,
        kept: 3 * DAY + HOUR,
    },
    Tier {
        width: HOUR,
        span: DAY,
        kept: 90 * DAY,
    },
];

/// A service's own series are stored apart from its dependencies', so that its SLOs load without
/// them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Own = 0,
    Dependencies = 1,
    /// The peaks of both, in the tiers above the finest. Earlier releases leave these rows alone.
    Peaks = 2,
}

/// Identifies one row of a service's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    pub part: Part,
    pub width: i64,
    pub start: i64,
}

impl Tier {
    /// Rows that start before the returned time are due to be rolled up, or deleted if this is the
    /// last tier.
    pub fn due_before(self, now: i64) -> i64 {
        now - self.kept - self.span
    }

    /// Returns the block of this tier that contains `time`.
    pub fn block_at(self, part: Part, time: i64) -> Block {
        Block {
            part,
            width: self.width,
            start: floor(time, self.span),
        }
    }

    /// Cuts steps of this width or finer into this tier's rows.
    pub fn blocks(self, series_set: &SeriesSet) -> BTreeMap<Block, SeriesSet> {
        let mut blocks = BTreeMap::new();
        for (key, steps) in &series_set.series {
            let part = if key.0.called().is_some() {
                Part::Dependencies
            } else {
                Part::Own
            };
            for (time, values) in steps {
                let block = self.block_at(part, *time);
                blocks
                    .entry(block)
                    .or_insert_with(|| SeriesSet::new(self.width))
                    .add(key, [(*time, values)]);
            }
        }
        blocks
    }
}
