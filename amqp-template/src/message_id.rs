//! Unique message ids.

use std::sync::{
    LazyLock,
    atomic::{AtomicU64, Ordering},
};

use uuid::Uuid;

/// The bits of a UUID below its version and variant.
const COUNTED_BITS: u128 = (1 << 62) - 1;

/// A random UUID for the process, counted up: as unique as fresh ones, without a system call each.
pub(crate) fn next() -> String {
    static FIRST: LazyLock<u128> = LazyLock::new(|| Uuid::new_v4().as_u128());
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let counted = FIRST.wrapping_add(COUNT.fetch_add(1, Ordering::Relaxed).into());
    let id = Uuid::from_u128(*FIRST & !COUNTED_BITS | counted & COUNTED_BITS);
    id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).to_owned()
}
