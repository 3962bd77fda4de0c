//! Cuts lists into pages.
//!
//! A cursor is the sort key of the last item that was sent, so a change between two requests skips
//! and repeats nothing.

use fusebox_api::Page;
use fusebox_domain::{Error, Result};
use serde::Deserialize;
use utoipa::IntoParams;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The last page's `next`.
    cursor: Option<String>,
    /// From 1 to 1,000; 100 if left out.
    limit: Option<usize>,
}

impl Paging {
    fn limit(&self) -> Result<usize> {
        match self.limit.unwrap_or(100) {
            limit @ 1..=1000 => Ok(limit),
            _ => Err(Error::invalid(
                "limit",
                "a page holds from 1 to 1,000 items",
            )),
        }
    }

    /// For a stored list that runs down by number, returns the number to stay under and how many
    /// rows to read.
    pub fn descending(&self) -> Result<(i64, usize)> {
        let below = self.cursor.as_deref().map_or(Ok(i64::MAX), str::parse);
        Ok((
            below.map_err(|_| Error::invalid("cursor", "pass the last page's \"next\""))?,
            self.limit()? + 1,
        ))
    }

    /// Returns the first page of `items`, which already begin after the cursor.
    pub fn cut<T>(&self, mut items: Vec<T>, key: impl Fn(&T) -> String) -> Result<Page<T>> {
        let limit = self.limit()?;
        let next = (items.len() > limit).then(|| key(&items[limit - 1]));
        items.truncate(limit);
        Ok(Page { items, next })
    }

    /// Returns one page of a whole list, in the order of `key`.
    pub fn of<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        key: impl Fn(&T) -> String,
    ) -> Result<Page<T>> {
        let after = |item: &T| {
            self.cursor
                .as_ref()
                .is_none_or(|cursor| key(item) > *cursor)
        };
        let mut items: Vec<_> = items.into_iter().filter(after).collect();
        items.sort_by_cached_key(&key);
        self.cut(items, key)
    }
}
