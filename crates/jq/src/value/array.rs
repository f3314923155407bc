//! Arrays, whose memory counts against the limit.

use std::ops::{Deref, DerefMut};

use crate::limits::{Charge, Limit, drop_nested};

pub(crate) struct Array<V> {
    items: Vec<V>,
    charge: Charge,
}

impl<V: Clone + Default> Array<V> {
    pub fn new() -> Self {
        Vec::new().into()
    }

    pub fn collect(items: impl IntoIterator<Item = impl Into<V>>) -> Result<Self, Limit> {
        let (mut array, mut items) = (Self::new(), items.into_iter());
        array.reserve(items.size_hint().0)?;
        items.try_for_each(|item| array.push(item.into()))?;
        Ok(array)
    }

    #[inline]
    fn reserve(&mut self, more: usize) -> Result<(), Limit> {
        let (length, capacity) = (self.items.len(), self.items.capacity());
        if more > capacity - length {
            let granted = self.charge.grow(capacity, length + more, size_of::<V>())?;
            self.items.reserve_exact(granted - length);
        }
        Ok(())
    }

    #[inline]
    pub fn push(&mut self, item: V) -> Result<(), Limit> {
        self.reserve(1).map(|()| self.items.push(item))
    }

    /// Appends nulls until it has at least `length` items.
    pub fn pad(&mut self, length: usize) -> Result<(), Limit> {
        let missing = length.saturating_sub(self.len());
        self.reserve(missing).map(|()| self.items.extend(std::iter::repeat_n(V::default(), missing)))
    }

    pub fn splice(&mut self, range: std::ops::Range<usize>, items: &[V]) -> Result<(), Limit> {
        self.reserve(items.len()).map(|()| drop(self.items.splice(range, items.iter().cloned())))
    }

    pub fn retain(&mut self, keep: impl FnMut(&V) -> bool) {
        self.items.retain(keep);
    }
}

impl<V> From<Vec<V>> for Array<V> {
    #[inline]
    fn from(items: Vec<V>) -> Self {
        Self { charge: Charge::new(items.capacity() * size_of::<V>()), items }
    }
}

impl<V: Clone> Clone for Array<V> {
    fn clone(&self) -> Self {
        self.items.clone().into()
    }
}

impl<V> Deref for Array<V> {
    type Target = [V];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.items
    }
}

impl<V> DerefMut for Array<V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.items
    }
}

impl<V> Drop for Array<V> {
    fn drop(&mut self) {
        drop_nested(|| self.items.clear());
    }
}
