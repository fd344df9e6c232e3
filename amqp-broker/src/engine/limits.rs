//! Limits on how many connections, channels or queues there may be.

use std::collections::BTreeMap;

/// The limit, if it is set and `count` has reached it. Counting takes time, so it is done only then.
pub(super) fn reached<K: Ord>(limits: &BTreeMap<K, i64>, which: K, count: impl FnOnce() -> usize) -> Option<usize> {
    let limit = usize::try_from(*limits.get(&which)?).ok()?;
    (count() >= limit).then_some(limit)
}

pub(super) fn set<K: Ord>(limits: &mut BTreeMap<K, i64>, which: K, value: Option<i64>) {
    match value {
        Some(value) => limits.insert(which, value),
        None => limits.remove(&which),
    };
}
