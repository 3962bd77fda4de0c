//! Spreads one service's cursors over rows, so that a save writes only the rows that have changed.
//!
//! A large fleet's cursors take megabytes, and those of boots that have ended are kept for two
//! hours. So they are stored in pages of up to 100. On a save, the cursors of the changed pages are
//! spread over pages again, with the most recently updated first. So boots that have gone silent
//! collect on pages of their own, which are not written again until they expire.
//!
//! Page 0 always exists, and holds all the cursors of a small service. Every other page is
//! deflated.

use std::{cmp::Reverse, collections::BTreeMap};

use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec};

use crate::{DecodeError, DeltaTracker, Instance};

const CURSORS_PER_PAGE: usize = 100;

/// One service's cursors, and where each of them was stored.
#[derive(Default)]
pub struct CursorPages {
    pub cursors: DeltaTracker,
    /// The boots on each page, with the sequence number that each had when it was read.
    stored: BTreeMap<i64, Vec<(Instance, u64)>>,
}

/// A page's number with its new bytes, or with `None` if the page is to be deleted.
pub type PageWrite = (i64, Option<Vec<u8>>);

impl CursorPages {
    pub fn add_page(&mut self, number: i64, bytes: &[u8]) -> Result<(), DecodeError> {
        let mut page = if number == 0 {
            DeltaTracker::unpack(bytes)?
        } else {
            DeltaTracker::unpack(&decompress_to_vec(bytes).map_err(|_| DecodeError)?)?
        };
        let boots = page
            .0
            .iter()
            .map(|(instance, cursor)| (instance.clone(), cursor.sequence));
        self.stored.insert(number, boots.collect());
        self.cursors.0.append(&mut page.0);
        Ok(())
    }

    /// Returns the writes that store the cursors as they are now. If `may_add_pages` is false, all
    /// the cursors that have to be written go on page 0.
    pub fn into_writes(self, may_add_pages: bool) -> Vec<PageWrite> {
        let Self {
            cursors: DeltaTracker(mut changed),
            stored,
        } = self;

        // Page 0 is written whenever anything is, so that a small service never needs another.
        let mut free_numbers = vec![0];
        let mut first_page_changed = false;
        let mut first_page_size = 0;
        for (number, boots) in &stored {
            let is_unchanged = boots.iter().all(|(instance, sequence)| {
                changed
                    .get(instance)
                    .is_some_and(|cursor| cursor.sequence == *sequence)
            });
            if *number == 0 {
                first_page_changed = !is_unchanged;
                first_page_size = boots.len();
            } else if is_unchanged {
                for (instance, _) in boots {
                    changed.remove(instance);
                }
            } else {
                free_numbers.push(*number);
            }
        }
        let has_new_boots = changed.len() > first_page_size;
        if !first_page_changed && free_numbers.len() == 1 && !has_new_boots {
            return Vec::new();
        }

        let page_size = if may_add_pages {
            CURSORS_PER_PAGE
        } else {
            usize::MAX
        };
        let mut remaining = Vec::from_iter(changed);
        remaining.sort_by_key(|(_, cursor)| Reverse(cursor.at));
        let mut remaining = remaining.into_iter().peekable();
        let mut free_numbers = free_numbers.into_iter();
        let mut last_number = stored.keys().next_back().copied().unwrap_or(0);
        let mut writes = Vec::new();
        while writes.is_empty() || remaining.peek().is_some() {
            let number = free_numbers.next().unwrap_or_else(|| {
                last_number += 1;
                last_number
            });
            let packed = DeltaTracker(remaining.by_ref().take(page_size).collect()).pack();
            let bytes = if number == 0 {
                packed
            } else {
                compress_to_vec(&packed, 1)
            };
            writes.push((number, Some(bytes)));
        }
        writes.extend(free_numbers.map(|number| (number, None)));
        writes
    }
}
