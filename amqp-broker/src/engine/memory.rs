//! The memory that messages take: its total, and a few large buffers kept for reuse.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;

/// The allocator hands freed blocks of these sizes back to the system, and then pays a page fault to get each page again.
const REUSED_SIZES: std::ops::RangeInclusive<usize> = 16 << 10..=256 << 10;
const MOST_SPARES: usize = 128;

#[derive(Default)]
struct Shared {
    bytes: Cell<usize>,
    spares: RefCell<Vec<Vec<u8>>>,
}

#[derive(Clone, Default)]
pub(crate) struct Memory(Rc<Shared>);

impl Memory {
    /// What all live messages are charged with.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.0.bytes.get()
    }

    #[inline]
    pub(crate) fn charge(&self, bytes: usize) {
        self.0.bytes.update(|total| total + bytes);
    }

    /// An empty buffer with room for `size` bytes, and little more.
    #[inline]
    pub(crate) fn buffer(&self, size: usize) -> Vec<u8> {
        let spare = if REUSED_SIZES.contains(&size) { self.0.spares.borrow_mut().pop() } else { None };
        spare
            .filter(|spare| (size..=size + size / 4).contains(&spare.capacity()))
            .unwrap_or_else(|| Vec::with_capacity(size))
    }

    /// Takes back a message's charge, and its body if nothing else holds that.
    #[inline]
    pub(crate) fn release(&self, charged: usize, body: &mut Bytes) {
        self.0.bytes.update(|total| total - charged);
        if REUSED_SIZES.contains(&body.len()) && body.is_unique() && self.0.spares.borrow().len() < MOST_SPARES {
            let mut spare = Vec::from(std::mem::take(body));
            spare.clear();
            self.0.spares.borrow_mut().push(spare);
        }
    }
}
