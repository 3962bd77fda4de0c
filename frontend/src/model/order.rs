//! The order of live rows.

use std::collections::BTreeSet;

/// The order to show while someone points at a list: rows stay where they were for as long as they exist,
/// and new ones join at the end.
pub fn steady<K: Ord + Clone>(shown: &[K], wanted: &[K], exists: impl Fn(&K) -> bool) -> Vec<K> {
    let already: BTreeSet<_> = shown.iter().collect();
    let joining = wanted.iter().filter(|key| !already.contains(key));
    shown.iter().filter(|key| exists(key)).chain(joining).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_places_even_if_they_would_now_be_folded() {
        let order = steady(&["gone", "a", "folded", "b"], &["new", "b", "a"], |key| *key != "gone");

        assert_eq!(order, ["a", "folded", "b", "new"]);
    }
}
