//! Compresses a block of peaks into bytes. This is a stored format, so it must not change.
//!
//! A block is a deflated list of series in the postcard encoding. Each has its key and its columns,
//! and a column has one number for every step from the block's start. The first column is the
//! milliseconds that the peaks were taken from, and each further one is a `Peak`. A column holds
//! the difference of each number from the one before, without the trailing zeros.
//!
//! A peak is rounded to within 3%. A later release may add series and columns, which this one keeps.

use std::ops::Range;

use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec_with_limit};

use super::{PeakKey, PeakSet};
use crate::{
    Block, DecodeError, floor,
    pack::{decode, encode},
};

const MAX_BLOCK_BYTES: usize = 16 << 20;
/// A peak is written as a number below this, times a power of ten. So whole percentages are exact.
const MANTISSA_LIMIT: u64 = 200;
const CODES_PER_POWER: u64 = MANTISSA_LIMIT - MANTISSA_LIMIT / 10;

/// Each series' key, its number of steps, and its columns.
type Tables = Vec<(PeakKey, u8, Vec<Vec<i64>>)>;

/// Returns the number that is stored for a peak. It is 0 if there is none.
fn code(peak: Option<u64>) -> u64 {
    let Some(peak) = peak else { return 0 };
    let mantissa = |power: u32| {
        let unit = 10u64.pow(power);
        peak.saturating_add(unit / 2) / unit
    };
    let mut power = 0;
    while mantissa(power) >= MANTISSA_LIMIT {
        power += 1;
    }
    1 + u64::from(power) * CODES_PER_POWER + mantissa(power)
}

fn peak(code: u64) -> Option<u64> {
    let code = code.checked_sub(1)?;
    let power = code.saturating_sub(MANTISSA_LIMIT / 10) / CODES_PER_POWER;
    let unit = 10u64.saturating_pow(power.try_into().unwrap_or(u32::MAX));
    Some((code - power * CODES_PER_POWER).saturating_mul(unit))
}

fn differences(numbers: impl Iterator<Item = u64>) -> Vec<i64> {
    let mut last = 0;
    let mut differences = Vec::new();
    for number in numbers {
        differences.push(number.wrapping_sub(last).cast_signed());
        last = number;
    }
    while differences.pop_if(|last| *last == 0).is_some() {}
    differences
}

impl PeakSet {
    /// The set must have the block's width, and no step outside the block.
    pub fn pack(&self, block: Block) -> Vec<u8> {
        let mut tables = Tables::new();
        for (key, steps) in &self.series {
            let end = steps
                .keys()
                .next_back()
                .map_or(block.start, |last| last + 1);
            let starts = (block.start..end).step_by(block.width as usize);
            let placed: Vec<_> = starts.map(|start| steps.get(&start)).collect();
            let covered = placed
                .iter()
                .map(|step| step.map_or(0, |step| step.covered_ms));
            let mut columns = vec![differences(covered)];
            let peaks = steps.values().map(|step| step.highest.len()).max();
            for index in 0..peaks.unwrap_or(0) {
                let codes = placed
                    .iter()
                    .map(|step| code(step.and_then(|step| *step.highest.get(index)?)));
                columns.push(differences(codes));
            }
            tables.push((key.clone(), placed.len() as u8, columns));
        }
        encode(&compress_to_vec(&encode(&tables), 6))
    }

    /// Adds the steps of a stored block that start within `range`. If the block cannot be decoded,
    /// nothing is added.
    pub fn add_block(
        &mut self,
        block: Block,
        bytes: &[u8],
        range: Range<i64>,
    ) -> Result<(), DecodeError> {
        let inflated = decompress_to_vec_with_limit(decode(bytes)?, MAX_BLOCK_BYTES)
            .map_err(|_| DecodeError)?;
        for (key, length, columns) in decode::<Tables>(&inflated)? {
            let series = self.series.entry(key).or_default();
            let mut numbers = vec![0u64; columns.len()];
            for place in 0..usize::from(length) {
                for (number, column) in numbers.iter_mut().zip(&columns) {
                    *number = number.wrapping_add_signed(column.get(place).copied().unwrap_or(0));
                }
                let start = block.start + place as i64 * block.width;
                if let Some((&covered_ms, codes)) = numbers.split_first()
                    && covered_ms > 0
                    && range.contains(&start)
                {
                    series
                        .entry(floor(start, self.width))
                        .or_default()
                        .merge(covered_ms, codes.iter().copied().map(peak));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_is_rounded_once_to_within_three_percent_and_a_whole_percentage_not_at_all() {
        let stored = |value| peak(code(Some(value))).unwrap();
        for value in (0..30_000).chain([u64::MAX / 3, u64::MAX]) {
            assert!(stored(value).abs_diff(value) <= value / 33, "{value}");
            assert_eq!(stored(stored(value)), stored(value));
        }
        for percent in 0..=100 {
            assert_eq!(stored(percent * 10_000), percent * 10_000);
        }
        assert_eq!(peak(code(None)), None);
    }
}
