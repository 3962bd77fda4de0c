//! Adds to a stored block without losing anything that it holds.
//!
//! A query reads a block into a [`SeriesSet`], which leaves out the series that this release does
//! not know. A block that is written back must keep those series, so writes go through this type
//! instead.

use std::collections::BTreeMap;

use crate::{
    ALWAYS, Block, DecodeError, MetricValues, SeriesSet, floor,
    key::StoredKey,
    pack::{decode_tables, pack_series},
};

pub struct BlockContents {
    pub block: Block,
    series: BTreeMap<StoredKey, BTreeMap<i64, MetricValues>>,
}

impl BlockContents {
    pub fn empty(block: Block) -> Self {
        Self {
            block,
            series: BTreeMap::new(),
        }
    }

    /// Fails unless every series can be decoded.
    pub fn read(block: Block, bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut contents = Self::empty(block);
        for (key, table) in decode_tables(bytes)? {
            for (time, values) in table.steps(block, block.width, &ALWAYS)? {
                contents.add_step(&key, time, &values);
            }
        }
        Ok(contents)
    }

    /// Adds steps that lie within this block.
    pub fn add_series_set(&mut self, series_set: &SeriesSet) {
        for (key, steps) in &series_set.series {
            self.add_series(&key.into(), steps);
        }
    }

    /// Adds a block of a finer tier that lies within this one.
    pub fn add_block(&mut self, finer: &Self) {
        for (key, steps) in &finer.series {
            self.add_series(key, steps);
        }
    }

    pub fn pack(&self) -> Vec<u8> {
        pack_series(
            self.block,
            self.series.iter().map(|(key, steps)| (key.clone(), steps)),
        )
    }

    fn add_series(&mut self, key: &StoredKey, steps: &BTreeMap<i64, MetricValues>) {
        for (time, values) in steps {
            self.add_step(key, *time, values);
        }
    }

    fn add_step(&mut self, key: &StoredKey, time: i64, values: &MetricValues) {
        let steps = self.series.entry(key.clone()).or_default();
        let step = steps.entry(floor(time, self.block.width)).or_default();
        step.merge(values);
        step.cover_at_most(self.block.width.unsigned_abs());
    }
}
