//! Equality, order and containment of values.

use std::cmp::Ordering;

use super::Value;
use crate::limits::MAX_DEPTH;
use crate::stop::{Result, fail};

impl<'a> Value<'a> {
    /// The place of its type in jq's order. `false` and `true` count as two types.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(truth) => 1 + u8::from(*truth),
            Self::Number(_) => 3,
            Self::String(_) => 4,
            Self::Array(_) => 5,
            Self::Object(_) => 6,
        }
    }

    #[inline]
    pub fn equals(&self, other: &Self) -> Result<'a, bool> {
        self.equals_at(other, 0)
    }

    fn equals_at(&self, other: &Self, depth: usize) -> Result<'a, bool> {
        match (self, other) {
            _ if depth > MAX_DEPTH => fail("Equality check too deep"),
            (Self::Number(left), Self::Number(right)) => Ok(left.compare(right).is_eq()),
            (Self::String(left), Self::String(right)) => Ok(left == right),
            _ if self.is_identical(other) => Ok(true),
            (Self::Array(left), Self::Array(right)) if left.len() == right.len() => {
                all(left.iter().zip(right.iter()), |(left, right)| left.equals_at(right, depth + 1))
            }
            (Self::Object(left), Self::Object(right)) if left.len() == right.len() => {
                all(left.iter(), |(key, left)| {
                    right.get(key).map_or(Ok(false), |right| left.equals_at(right, depth + 1))
                })
            }
            _ => Ok(false),
        }
    }

    #[inline]
    pub fn compare(&self, other: &Self) -> Result<'a, Ordering> {
        self.compare_at(other, 0)
    }

    fn compare_at(&self, other: &Self, depth: usize) -> Result<'a, Ordering> {
        let first_difference = |pairs: &mut dyn Iterator<Item = (&Self, &Self)>| {
            let mut orders = pairs.map(|(left, right)| left.compare_at(right, depth + 1));
            orders.find(|order| !matches!(order, Ok(Ordering::Equal))).unwrap_or(Ok(Ordering::Equal))
        };
        match (self, other) {
            _ if depth > MAX_DEPTH => fail("Comparison too deep"),
            (Self::Number(left), Self::Number(right)) => Ok(left.compare(right)),
            (Self::String(left), Self::String(right)) => Ok(str::cmp(left, right)),
            (Self::Array(left), Self::Array(right)) => {
                Ok(first_difference(&mut left.iter().zip(right.iter()))?.then(left.len().cmp(&right.len())))
            }
            (Self::Object(left), Self::Object(right)) => {
                let (left, right) = (left.sorted(), right.sorted());
                match left.iter().map(|member| &*member.0).cmp(right.iter().map(|member| &*member.0)) {
                    Ordering::Equal => first_difference(&mut left.iter().zip(&right).map(|(a, b)| (&a.1, &b.1))),
                    by_keys => Ok(by_keys),
                }
            }
            _ => Ok(self.rank().cmp(&other.rank())),
        }
    }

    /// `has_part` decides for all but two arrays and two objects.
    pub fn contains(&self, part: &Self, has_part: &impl Fn(&Self, &Self) -> Result<'a, bool>) -> Result<'a, bool> {
        self.contains_at(part, has_part, 0)
    }

    fn contains_at(
        &self,
        part: &Self,
        has_part: &impl Fn(&Self, &Self) -> Result<'a, bool>,
        depth: usize,
    ) -> Result<'a, bool> {
        match (self, part) {
            _ if depth > MAX_DEPTH => fail("Containment check too deep"),
            (Self::Array(items), Self::Array(parts)) => {
                all(parts.iter(), |part| any(items.iter(), |item| item.contains_at(part, has_part, depth + 1)))
            }
            (Self::Object(members), Self::Object(parts)) => all(parts.iter(), |(key, part)| {
                members.get(key).map_or(Ok(false), |member| member.contains_at(part, has_part, depth + 1))
            }),
            _ => has_part(self, part),
        }
    }

    /// jq's rule for [`Self::contains`].
    pub fn has_part(&self, part: &Self) -> Result<'a, bool> {
        match (self, part) {
            (Self::String(whole), Self::String(part)) => Ok(whole.has_part(part)),
            _ => self.equals(part),
        }
    }
}

pub(crate) fn any<'a, T>(
    items: impl Iterator<Item = T>,
    mut test: impl FnMut(T) -> Result<'a, bool>,
) -> Result<'a, bool> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn all<'a, T>(
    items: impl Iterator<Item = T>,
    mut test: impl FnMut(T) -> Result<'a, bool>,
) -> Result<'a, bool> {
    any(items, |item| test(item).map(|holds| !holds)).map(|fails| !fails)
}

/// The positions of `keys` in their sorted order. Equal keys keep their order.
///
/// The standard library's sort may panic when the order is not total, and with NaN it is not.
pub(crate) fn sorted_positions<'a>(
    keys: &[Value<'a>],
    compare: &impl Fn(&Value<'a>, &Value<'a>) -> Result<'a, Ordering>,
) -> Result<'a, Vec<usize>> {
    let mut positions: Vec<_> = (0..keys.len()).collect();
    merge_sort(&mut positions, &mut Vec::with_capacity(keys.len() / 2), keys, compare)?;
    Ok(positions)
}

fn merge_sort<'a>(
    positions: &mut [usize],
    first_half: &mut Vec<usize>,
    keys: &[Value<'a>],
    compare: &impl Fn(&Value<'a>, &Value<'a>) -> Result<'a, Ordering>,
) -> Result<'a, ()> {
    let middle = positions.len() / 2;
    if middle == 0 {
        return Ok(());
    }
    merge_sort(&mut positions[..middle], first_half, keys, compare)?;
    merge_sort(&mut positions[middle..], first_half, keys, compare)?;
    first_half.clear();
    first_half.extend_from_slice(&positions[..middle]);
    let (mut next, mut right) = (0, middle);
    for &left in first_half.iter() {
        while right < positions.len() && compare(&keys[left], &keys[positions[right]])?.is_gt() {
            positions[next] = positions[right];
            (next, right) = (next + 1, right + 1);
        }
        positions[next] = left;
        next += 1;
    }
    Ok(())
}
