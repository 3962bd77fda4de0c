//! Looks up and changes the parts of a parsed document by their path, with the same rules about
//! letter case as the policy parser. A path names an item of a list by its number, counted from 1.

use fusebox_shared::document::{Entry, Node, Value};

/// Returns the index of the item of a list that `key` names.
pub(super) fn item_index(key: &str) -> Option<usize> {
    key.parse::<usize>().ok()?.checked_sub(1)
}

/// Looks up and changes the parts of a parsed value by their path.
pub(super) trait ValueExt: Sized {
    fn entries(&self) -> &[Entry];
    /// Returns the index of the entry `key`. Field names match in any letter case, but names that
    /// users chose must match exactly.
    fn position(&self, key: &str, depth: usize, path: &[&str]) -> Option<usize>;
    fn get_path(&self, path: &[&str]) -> Option<&Self>;
    fn set(&mut self, path: &[&str], depth: usize, wanted: Option<Self>);
}

impl ValueExt for Value {
    fn entries(&self) -> &[Entry] {
        if let Self::Map(entries) = self {
            entries
        } else {
            &[]
        }
    }

    fn position(&self, key: &str, depth: usize, path: &[&str]) -> Option<usize> {
        let is_name = depth == 1 && path[0] != "inbound";
        self.entries()
            .iter()
            .position(|entry| entry.key == key || (!is_name && entry.key.eq_ignore_ascii_case(key)))
    }

    fn get_path(&self, path: &[&str]) -> Option<&Self> {
        path.iter()
            .enumerate()
            .try_fold(self, |value, (depth, key)| {
                if let Self::List(items) = value {
                    return Some(&items.get(item_index(key)?)?.value);
                }
                Some(
                    &value.entries()[value.position(key, depth, path)?]
                        .node
                        .value,
                )
            })
    }

    fn set(&mut self, path: &[&str], depth: usize, wanted: Option<Self>) {
        if let Self::List(items) = self
            && let Some(index) = item_index(path[depth])
        {
            if index >= items.len() {
                items.push(Node::without_location(Self::Null));
            }
            let index = index.min(items.len() - 1);
            match wanted {
                _ if depth + 1 < path.len() => items[index].value.set(path, depth + 1, wanted),
                Some(value) => items[index].value = value,
                None => drop(items.remove(index)),
            }
            return;
        }
        let position = self.position(path[depth], depth, path);
        if !matches!(self, Self::Map(_)) {
            *self = Self::Map(Vec::new());
        }
        let Self::Map(entries) = self else { return };
        let position = position.unwrap_or_else(|| {
            entries.push(Entry::without_location(path[depth], Self::Null));
            entries.len() - 1
        });
        match wanted {
            _ if depth + 1 < path.len() => {
                entries[position].node.value.set(path, depth + 1, wanted)
            }
            Some(value) => entries[position].node.value = value,
            None => {
                entries.remove(position);
            }
        }
    }
}
