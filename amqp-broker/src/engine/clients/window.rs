//! The unsettled deliveries of a channel, by delivery tag.

use std::collections::VecDeque;

/// Tags arrive in order and mostly leave in order, so this is a sorted deque. One that leaves early leaves a gap,
/// and the gaps are closed when they outnumber the rest.
pub(crate) struct Window<T> {
    /// The first slot is never a gap.
    slots: VecDeque<(u64, Option<T>)>,
    len: usize,
}

impl<T> Default for Window<T> {
    fn default() -> Self {
        Self { slots: VecDeque::new(), len: 0 }
    }
}

impl<T> Window<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// `tag` is higher than any so far.
    #[inline]
    pub(crate) fn push(&mut self, tag: u64, value: T) {
        self.slots.push_back((tag, Some(value)));
        self.len += 1;
    }

    /// Takes back values that were removed.
    pub(crate) fn restore(&mut self, values: impl IntoIterator<Item = (u64, T)>) {
        self.slots.retain(|(_, value)| value.is_some());
        values.into_iter().for_each(|(tag, value)| self.push(tag, value));
        self.slots.make_contiguous().sort_by_key(|(tag, _)| *tag);
    }

    #[inline]
    fn index(&self, tag: u64) -> Option<usize> {
        let unbroken = usize::try_from(tag.checked_sub(self.slots.front()?.0)?).ok()?;
        match self.slots.get(unbroken) {
            Some((found, _)) if *found == tag => Some(unbroken),
            _ => self.slots.binary_search_by_key(&tag, |(tag, _)| *tag).ok(),
        }
    }

    #[inline]
    pub(crate) fn contains(&self, tag: u64) -> bool {
        self.index(tag).is_some_and(|index| self.slots[index].1.is_some())
    }

    #[inline]
    pub(crate) fn remove(&mut self, tag: u64) -> Option<T> {
        let index = self.index(tag)?;
        let value = self.slots[index].1.take()?;
        self.len -= 1;
        while self.slots.front().is_some_and(|(_, value)| value.is_none()) {
            self.slots.pop_front();
        }
        if self.slots.len() > 2 * self.len + 64 {
            self.slots.retain(|(_, value)| value.is_some());
        }
        Some(value)
    }

    /// Removes the oldest, if its tag is at most `last`.
    #[inline]
    pub(crate) fn pop_through(&mut self, last: u64) -> Option<(u64, T)> {
        let tag = self.slots.front().map(|(tag, _)| *tag).filter(|&tag| tag <= last)?;
        Some((tag, self.remove(tag)?))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(|(_, value)| value.as_ref())
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().filter_map(|(_, value)| value.as_mut())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Window;

    #[test]
    fn behaves_as_an_ordered_map_and_stays_compact() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut window, mut model, mut last) = (Window::default(), BTreeSet::new(), 0);
        for _ in 0..20_000 {
            let tag = random.u64(last - last.min(8)..=last + 1);
            match random.u16(..1000) {
                0 => assert_eq!(window.pop_through(u64::MAX).map(|(tag, _)| tag), model.pop_first()),
                1..200 => {
                    last += random.u64(1..3);
                    window.push(last, last);
                    model.insert(last);
                }
                _ => assert_eq!(window.remove(tag), model.take(&tag)),
            }
            assert_eq!((window.len(), window.contains(tag)), (model.len(), model.contains(&tag)));
            assert!(window.slots.len() <= 2 * model.len() + 64);
        }
    }
}
