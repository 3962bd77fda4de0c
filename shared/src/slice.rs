//! Names the slices of a dependency's calls, which are counted on their own as well as in the
//! dependency's totals.
//!
//! A slice is a route, such as `payments.charge`, or a partition, such as `payments[eu]` or
//! `payments.charge[eu]`. A route's own name has no dot, so a slice's name leads back to its
//! dependency.

/// Names one partition of a dependency or a route.
pub fn of_partition(owner: &str, partition: &str) -> String {
    format!("{owner}[{partition}]")
}

/// Returns the dependency or the route whose settings apply to a slice.
pub fn without_partition(slice: &str) -> &str {
    slice.split_once('[').map_or(slice, |(owner, _)| owner)
}

/// Returns the dependency that a slice belongs to. A dependency belongs to itself.
pub fn dependency_of(slice: &str, is_dependency: impl Fn(&str) -> bool) -> &str {
    let owner = without_partition(slice);
    match owner.rsplit_once('.') {
        Some((dependency, _route)) if !is_dependency(owner) && is_dependency(dependency) => {
            dependency
        }
        _ => owner,
    }
}

/// Whether a value of `Fusebox-Partition` may have a breaker of its own.
pub fn is_partition(value: &str) -> bool {
    (1..=crate::limits::NAME_CHARS).contains(&value.len())
        && value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

#[test]
fn a_slice_leads_back_to_its_dependency_even_if_that_has_dots() {
    let is_dependency = |name: &str| ["db", "db.eu"].contains(&name);
    for (slice, dependency) in [
        ("db", "db"),
        ("db.read", "db"),
        ("db[a.b]", "db"),
        ("db.eu[1]", "db.eu"),
        ("db.eu.read[1]", "db.eu"),
        ("other.name", "other.name"),
    ] {
        assert_eq!(dependency_of(slice, is_dependency), dependency);
    }
}
