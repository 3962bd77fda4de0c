//! Decodes a block as the store returns it. A query skips a damaged block, so that a chart shows a
//! gap and does not fail.

use std::ops::Range;

use fusebox_shared::Time;

use crate::{Block, BlockContents, DecodeError, SeriesSet, Subject, unpack};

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

    /// Decodes everything in the row, including series that this release does not know.
    pub fn contents(&self) -> Result<BlockContents, DecodeError> {
        BlockContents::read(self.block, &self.packed)
    }

    pub fn width(&self) -> i64 {
        self.block.width
    }
}
