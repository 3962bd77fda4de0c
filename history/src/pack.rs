//! Compresses a block of steps into bytes. This is a stored format, so it must not change.
//!
//! The first byte is the format, 1. The rest is a list of series in the postcard encoding, each
//! with its key and its table. A table's head has each column's number and total, which is all that
//! a chart in steps as wide as the block needs. Its body has, for each column and every step from
//! the block's start, the difference between the value and a prediction of it.
//!
//! Normally the prediction is the value of the step before. But a column can instead "follow" the
//! first column, which counts the traffic. Its prediction is then the first column's value in that
//! step, times the ratio of the two columns' totals. Most counts rise and fall with the traffic, so
//! this leaves only small differences to store.
//!
//! Above the finest tier, each body is deflated. In those tiers, latency buckets are rounded to
//! within 6%, times in flight and in the queue are rounded to within 3%, and the sum of latencies
//! is dropped.

use std::{collections::BTreeMap, ops::Range};

use fusebox_api::Figure;
use fusebox_shared::counters::Counter;
use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec_with_limit};
use serde::{Deserialize, Serialize};

use crate::{Block, Column, MetricValues, STEP, SeriesSet, Subject, floor, key::StoredKey};

const FORMAT: u8 = 1;
const MAX_TABLE_BYTES: usize = 1 << 20;
/// A share is a fixed-point ratio with this many fractional bits.
const SHARE_BITS: u32 = 18;
/// This flag is set in the number of a column that follows the first column.
const FOLLOWS: u8 = 128;

#[derive(Serialize, Deserialize)]
pub(crate) struct Table<Bytes> {
    steps: u8,
    head: Vec<(u8, u64)>,
    /// Each column's differences from the predictions, without their trailing zeros.
    body: Bytes,
}

#[derive(Debug, thiserror::Error)]
#[error("a row of history is damaged, or from a later release")]
pub struct DecodeError;

impl From<postcard::Error> for DecodeError {
    fn from(_: postcard::Error) -> Self {
        Self
    }
}

/// How one column's values are written.
#[derive(Clone, Copy)]
struct Coding {
    /// If values are rounded, this is how many bits each keeps after its highest set bit.
    bits: Option<u32>,
    share: u64,
}

impl Coding {
    fn of(column: Column, block: Block) -> Self {
        let is_time = [Figure::Busy, Figure::Waited]
            .map(Column::from)
            .contains(&column);
        let bits = if column.is_bucket() {
            Some(3)
        } else {
            is_time.then_some(4)
        };
        Self {
            bits: bits.filter(|_| block.width > STEP),
            share: 0,
        }
    }

    fn following(self, total: u64, whole: u64) -> Self {
        Self {
            share: (u128::from(total) << SHARE_BITS)
                .checked_div(whole.into())
                .unwrap_or(0) as u64,
            ..self
        }
    }

    fn code(self, value: u64) -> u64 {
        let Some(bits) = self.bits else { return value };
        let shift = value.checked_ilog2().unwrap_or(0).saturating_sub(bits);
        (u64::from(shift) << bits) + (value.saturating_add(1 << shift >> 1) >> shift)
    }

    fn value(self, code: u64) -> u64 {
        let Some(bits) = self.bits else { return code };
        let shift = (code >> bits).saturating_sub(1).min(63);
        (code - (shift << bits)).saturating_mul(1 << shift)
    }

    fn guess(self, last_code: u64, first_column: u64) -> u64 {
        match self.share {
            0 => last_code,
            share => self.code(
                first_column
                    .wrapping_mul(share)
                    .wrapping_add(1 << (SHARE_BITS - 1))
                    >> SHARE_BITS,
            ),
        }
    }

    fn differences(self, values: &[u64], first: &[u64]) -> Vec<i64> {
        let mut last = 0;
        let difference = |(value, first): (&u64, &u64)| {
            let guess = self.guess(last, *first);
            last = self.code(*value);
            last.wrapping_sub(guess).cast_signed()
        };
        let mut differences: Vec<_> = values.iter().zip(first).map(difference).collect();
        while differences.pop_if(|last| *last == 0).is_some() {}
        differences
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, vec![FORMAT]).expect("plain data can be written to memory")
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, DecodeError> {
    let (value, rest) =
        postcard::take_from_bytes(bytes.strip_prefix(&[FORMAT]).ok_or(DecodeError)?)?;
    // Bytes that are left over would be lost when the row is written again.
    if rest.is_empty() {
        Ok(value)
    } else {
        Err(DecodeError)
    }
}

fn sum(values: &[u64]) -> u64 {
    values.iter().copied().fold(0, u64::saturating_add)
}

fn table(block: Block, steps: &BTreeMap<i64, MetricValues>) -> Table<Vec<u8>> {
    let (rolled_up, mut all) = (block.width > STEP, MetricValues::default());
    let place = |time: i64| ((time - block.start) / block.width) as usize;
    let length = steps
        .last_key_value()
        .map_or(0, |(time, _)| place(*time) + 1);
    let placed: Vec<_> = steps
        .iter()
        .map(|(time, metrics)| (place(*time), metrics))
        .collect();
    let values = |column: Column| {
        let (coding, mut values) = (Coding::of(column, block), vec![0; length]);
        for (place, metrics) in placed
            .iter()
            .filter(|_| !rolled_up || column != Figure::LatencySumMs.into())
        {
            values[*place] = coding.value(coding.code(metrics.or_zero(column)));
        }
        values
    };
    for metrics in steps.values() {
        all.merge(metrics);
    }
    let traffic = [
        Counter::Calls.into(),
        Figure::Full.into(),
        Figure::Good.into(),
    ];
    let first = traffic
        .into_iter()
        .find(|column| all.get(*column).is_some())
        .unwrap_or(Column::from(Figure::CoveredMs));
    let guide = values(first);

    let written = |column: Column| {
        let (values, coding) = (values(column), Coding::of(column, block));
        let (total, alone) = (sum(&values), coding.differences(&values, &guide));
        let bits = |all: &[i64]| {
            all.iter()
                .map(|number| u64::BITS - number.unsigned_abs().leading_zeros())
                .sum::<u32>()
        };
        let following = (rolled_up && column != first).then(|| {
            coding
                .following(total, sum(&guide))
                .differences(&values, &guide)
        });
        match following.filter(|following| bits(following) < bits(&alone)) {
            Some(following) => ((column.0 | FOLLOWS, total), following),
            None => ((column.0, total), alone),
        }
    };
    let others = all
        .columns()
        .map(|(column, _)| column)
        .filter(|column| *column != first);
    let (head, body): (_, Vec<_>) = [first].into_iter().chain(others).map(written).unzip();
    let body = if rolled_up {
        compress_to_vec(&encode(&body), 6)
    } else {
        encode(&body)
    };
    Table {
        steps: length as u8,
        head,
        body,
    }
}

pub fn pack(block: Block, series_set: &SeriesSet) -> Vec<u8> {
    pack_series(
        block,
        series_set
            .series
            .iter()
            .map(|(key, steps)| (key.into(), steps)),
    )
}

pub(crate) fn pack_series<'a>(
    block: Block,
    series: impl Iterator<Item = (StoredKey, &'a BTreeMap<i64, MetricValues>)>,
) -> Vec<u8> {
    encode(&Vec::from_iter(
        series.map(|(key, steps)| (key, table(block, steps))),
    ))
}

type Tables<'a> = Vec<(StoredKey, Table<&'a [u8]>)>;

pub(crate) fn decode_tables(bytes: &[u8]) -> Result<Tables<'_>, DecodeError> {
    decode(bytes)
}

/// Adds the block's steps to `series_set`, if they start within `range` and their subject is
/// `wanted`. Series that this release does not know are left out.
pub fn unpack(
    block: Block,
    bytes: &[u8],
    wanted: &dyn Fn(&Subject) -> bool,
    range: Range<i64>,
    series_set: &mut SeriesSet,
) -> Result<(), DecodeError> {
    for (key, table) in decode_tables(bytes)? {
        if let Some(key) = key.known().filter(|(subject, _)| wanted(subject)) {
            series_set.add(&key, table.steps(block, series_set.width, &range)?);
        }
    }
    Ok(())
}

impl Table<&[u8]> {
    /// Returns the reported steps that start within `range`, summed into steps of `width`.
    pub(crate) fn steps(
        &self,
        block: Block,
        width: i64,
        range: &Range<i64>,
    ) -> Result<Vec<(i64, MetricValues)>, DecodeError> {
        let length = self.steps.into();
        let mut steps = Vec::<(i64, Range<usize>, MetricValues)>::new();
        let times = (0..length).map(|place| (place, block.start + place as i64 * block.width));
        for (place, time) in times.filter(|(_, time)| range.contains(time)) {
            match steps
                .last_mut()
                .filter(|(start, ..)| *start == floor(time, width))
            {
                Some((_, places, _)) => places.end += 1,
                None => steps.push((
                    floor(time, width),
                    place..place + 1,
                    MetricValues::default(),
                )),
            }
        }
        match &mut steps[..] {
            [] => {}
            [(_, places, metrics)] if places.len() == length => {
                for (code, total) in &self.head {
                    metrics.add(Column(code & !FOLLOWS), *total);
                }
            }
            steps => self.sum_into(block, steps)?,
        }
        let reported = steps
            .into_iter()
            .filter(|(.., metrics)| metrics.or_zero(Figure::CoveredMs) > 0);
        Ok(reported
            .map(|(start, _, metrics)| (start, metrics))
            .collect())
    }

    /// Decodes the body and adds its values to `steps`. It works column by column, which is much
    /// quicker than building each of the block's own steps first.
    fn sum_into(
        &self,
        block: Block,
        steps: &mut [(i64, Range<usize>, MetricValues)],
    ) -> Result<(), DecodeError> {
        let body: Vec<Vec<i64>> = if block.width > STEP {
            decode(
                &decompress_to_vec_with_limit(self.body, MAX_TABLE_BYTES)
                    .map_err(|_| DecodeError)?,
            )?
        } else {
            decode(self.body)?
        };
        if body.len() != self.head.len() {
            return Err(DecodeError);
        }
        let (length, whole) = (
            self.steps.into(),
            self.head.first().map_or(0, |(_, total)| *total),
        );
        let (mut guide, mut values) = (vec![0; length], vec![0; length]);
        for (index, (&(code, total), mut differences)) in self.head.iter().zip(body).enumerate() {
            let (column, mut last) = (Column(code & !FOLLOWS), 0);
            let coding = Coding::of(column, block)
                .following(if code & FOLLOWS > 0 { total } else { 0 }, whole);
            differences.resize(length, 0);
            for ((value, difference), first) in values.iter_mut().zip(differences).zip(&guide) {
                last = coding.guess(last, *first).wrapping_add_signed(difference);
                *value = coding.value(last);
            }
            if index == 0 {
                guide.clone_from(&values);
            }
            for (_, places, metrics) in steps.iter_mut() {
                metrics.add(column, sum(&values[places.clone()]));
            }
        }
        Ok(())
    }
}
