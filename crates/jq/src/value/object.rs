//! Objects, which keep their keys in the order of insertion.

use std::collections::HashMap;
use std::ops::Deref;

use foldhash::fast::RandomState;

use super::Text;
use crate::limits::{Charge, Limit, drop_nested};

/// Up to this many members, a search through the keys is faster than hashing.
const SMALL: usize = 32;

pub(crate) type Member<'a, V> = (Text<'a>, V);
type Positions<'a> = HashMap<Text<'a>, usize, RandomState>;

#[derive(Clone)]
pub(crate) struct Object<'a, V> {
    members: Vec<Member<'a, V>>,
    /// Present when there are more than [`SMALL`] members.
    positions: Option<Box<Positions<'a>>>,
    charge: Charge,
}

impl<'a, V: Default> Object<'a, V> {
    /// A member, and its share of the index.
    const MEMBER_SIZE: usize = size_of::<Member<V>>() + size_of::<(Text, usize)>();

    #[inline]
    pub fn with_capacity(capacity: usize) -> Self {
        Self::from_distinct(Vec::with_capacity(capacity))
    }

    /// No two of the keys may be equal.
    #[inline]
    pub fn from_distinct(members: Vec<Member<'a, V>>) -> Self {
        let mut object = Self { charge: Charge::new(members.capacity() * Self::MEMBER_SIZE), members, positions: None };
        object.reindex();
        object
    }

    #[inline]
    fn reindex(&mut self) {
        let positions = || self.members.iter().enumerate().map(|(position, (key, _))| (key.clone(), position));
        self.positions = (self.members.len() > SMALL).then(|| Box::new(positions().collect()));
    }

    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        match &self.positions {
            Some(positions) => positions.get(key).copied(),
            None => self.members.iter().position(|(known, _)| **known == *key),
        }
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&V> {
        self.position(key).map(|position| &self.members[position].1)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = (&str, &mut V)> {
        self.members.iter_mut().map(|(key, value)| (&**key, value))
    }

    /// A key that is there already keeps its place.
    #[inline]
    pub fn insert(&mut self, key: Text<'a>, value: V) -> Result<(), Limit> {
        self.entry(key).map(|entry| *entry = value)
    }

    /// The value of `key`, which is added as null if it is absent.
    #[inline]
    pub fn entry(&mut self, key: Text<'a>) -> Result<&mut V, Limit> {
        let position = match self.position(&key) {
            Some(position) => position,
            None => self.append(key)?,
        };
        Ok(&mut self.members[position].1)
    }

    #[inline]
    fn append(&mut self, key: Text<'a>) -> Result<usize, Limit> {
        let position = self.members.len();
        if position == self.members.capacity() {
            let granted = self.charge.grow(position, position + 1, Self::MEMBER_SIZE)?;
            self.members.reserve_exact(granted - position);
        }
        if let Some(positions) = &mut self.positions {
            positions.insert(key.clone(), position);
        }
        self.members.push((key, V::default()));
        if position == SMALL {
            self.reindex();
        }
        Ok(position)
    }

    pub fn remove_all<'k>(&mut self, keys: impl Iterator<Item = &'k str>) {
        let mut removed: Vec<_> = keys.filter_map(|key| self.position(key)).collect();
        removed.sort_unstable();
        let mut positions = 0..;
        self.members.retain(|_| positions.next().is_some_and(|position| removed.binary_search(&position).is_err()));
        self.reindex();
    }

    /// The members, by key.
    pub fn sorted(&self) -> Vec<&Member<'a, V>> {
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_unstable_by(|left, right| str::cmp(&left.0, &right.0));
        members
    }
}

/// For a short list. Of two members with one key, the first gives the place and the last the value.
impl<'a, V: Default> FromIterator<Member<'a, V>> for Object<'a, V> {
    fn from_iter<I: IntoIterator<Item = Member<'a, V>>>(members: I) -> Self {
        let members: Vec<_> = members.into_iter().collect();
        let mut object = Self::with_capacity(members.len());
        for (key, value) in members {
            object.insert(key, value).expect("it has room for all of them");
        }
        object
    }
}

impl<'a, V> Deref for Object<'a, V> {
    type Target = [Member<'a, V>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.members
    }
}

impl<V> Drop for Object<'_, V> {
    fn drop(&mut self) {
        drop_nested(|| self.members.clear());
    }
}
