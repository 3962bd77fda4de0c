//! This module sorts rows, and keeps them from moving while the user points at them.

use std::{cmp::Ordering, collections::BTreeSet};

/// Sorts `items` by key, and keeps ties in their order. All sorting goes through this function,
/// because each use of the standard sort adds 4 kB to the bundle.
pub fn sorted<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    fn indexes(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
        let mut indexes = Vec::from_iter(0..length);
        indexes.sort_by(|a, b| compare(*a, *b));
        indexes
    }
    let (keys, mut items): (Vec<_>, Vec<_>) = items
        .into_iter()
        .map(|item| (key(&item), Some(item)))
        .unzip();
    indexes(keys.len(), &|a, b| keys[a].cmp(&keys[b]))
        .into_iter()
        .filter_map(|index| items[index].take())
        .collect()
}

/// Builds a set. `collect` would compile another copy of the standard sort.
pub fn names<'a>(each: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    names.extend(each);
    names
}

/// Returns the order to show while the user points at a list. Rows stay where they were for as long
/// as they exist, and new rows are added at the end.
pub fn stable_order(shown: &[String], wanted: &[String], existing: &[String]) -> Vec<String> {
    let [already, existing] = [shown, existing].map(|keys| names(keys.iter().map(String::as_str)));
    let joining = wanted.iter().filter(|key| !already.contains(key.as_str()));
    shown
        .iter()
        .filter(|key| existing.contains(key.as_str()))
        .chain(joining)
        .cloned()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_places_even_if_they_would_now_be_folded() {
        let keys = |keys: &str| Vec::from_iter(keys.split(' ').map(String::from));
        let order = stable_order(
            &keys("gone a folded b"),
            &keys("new b a"),
            &keys("new b a folded"),
        );

        assert_eq!(order, ["a", "folded", "b", "new"]);
    }
}
