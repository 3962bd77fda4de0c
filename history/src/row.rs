//! Decodes a block as the store returns it. A query skips a damaged block, so that a chart shows a
//! gap and does not fail.

use std::ops::Range;

use fusebox_shared::Time;

use crate::{
    ALWAYS, Block, BlockContents, DecodeError, SeriesSet, Subject, peaks::PeakSet, unpack,
};

pub struct Row {
    pub block: Block,
    pub packed: Vec<u8>,
}

impl Row {
    /// Adds the row's steps to `series_set`, if they start within `range` and their subject is
    /// `wanted`.
    pub fn add_to(
        &self,
        series_set: &mut SeriesSet,
        wanted: impl Fn(&Subject) -> bool,
        range: Range<i64>,
    ) {
        if let Err(error) = unpack(self.block, &self.packed, &wanted, range, series_set) {
            tracing::warn!(%error, start = %Time(self.block.start), "passed over");
        }
    }

    /// Adds the steps of a row of peaks to `peaks`, if they start within `range`. Returns false if
    /// the row cannot be decoded.
    pub fn add_peaks_to(&self, peaks: &mut PeakSet, range: Range<i64>) -> bool {
        let outcome = peaks.add_block(self.block, &self.packed, range);
        if let Err(error) = &outcome {
            tracing::warn!(%error, start = %Time(self.block.start), "peaks passed over");
        }
        outcome.is_ok()
    }

    /// Returns the start of the row's first step.
    pub fn first_step(&self) -> Option<i64> {
        let mut series_set = SeriesSet::new(self.width());
        self.add_to(&mut series_set, |_| true, ALWAYS);
        let series = series_set.series.values();
        series
            .filter_map(|steps| steps.keys().next().copied())
            .min()
    }

    /// Decodes everything in the row, including series that this release does not know.
    pub fn contents(&self) -> Result<BlockContents, DecodeError> {
        BlockContents::read(self.block, &self.packed)
    }

    pub fn width(&self) -> i64 {
        self.block.width
    }
}
