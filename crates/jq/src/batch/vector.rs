//! One value for each of some records.

use std::ops::Range;
use std::rc::Rc;

use arrow_array::StringArray;

use super::decimals::Decimals;
use crate::value::Value;

#[derive(Clone)]
pub(super) enum Vector<'a> {
    Same(Value<'a>),
    /// The records themselves, of which only some fields have been built.
    Records,
    /// What the records have in the column at this place.
    Stored(usize),
    /// Parts of the records' JSON, by the places of their tokens.
    Tokens(Rc<Vec<u32>>),
    /// Results of arithmetic, whose zero has a sign.
    Ints(Rc<Vec<i64>>),
    /// They are all finite.
    Floats(Rc<Vec<f64>>),
    /// Those of integers. One that is whole counts as an integer, and none is `-0`.
    Quotients(Rc<Vec<f64>>),
    /// Results of arithmetic on a decimal column.
    Decimals(Decimals),
    Bools(Rc<Vec<bool>>),
    /// Computed strings. None is null.
    Texts(Rc<StringArray>),
    Values(Rc<Vec<Value<'a>>>),
    /// Arrays of strings.
    Lists(Rc<Lists<'a>>),
    /// Objects that all have these keys.
    Objects(Rc<Members<'a>>),
    /// Values of two kinds, such as numbers and nulls, or the results of two branches.
    Mixed(Rc<Mixed<'a>>),
}

pub(super) struct Lists<'a> {
    /// Where the items of each are.
    pub ranges: Vec<Range<usize>>,
    pub items: Rc<Vec<&'a str>>,
}

impl<'a> Lists<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &[&'a str]> {
        self.ranges.iter().map(|range| &self.items[range.clone()])
    }
}

pub(super) struct Mixed<'a> {
    /// For each value, whether it is the next of the first side, or of the second.
    pub is_first: Vec<bool>,
    /// Neither is mixed or wide.
    pub sides: [Vector<'a>; 2],
}

impl<'a> Mixed<'a> {
    /// Parts one item for each value into those of each side.
    pub fn part(&self, items: &[u32]) -> [Vec<u32>; 2] {
        [true, false].map(|side| take(items, &positions_of(&self.is_first, side)))
    }

    /// For each value, its position within its side.
    pub fn ranks(&self) -> Vec<u32> {
        let mut counts = [0, 0];
        let rank = |&is_first: &bool| {
            counts[usize::from(is_first)] += 1;
            counts[usize::from(is_first)] - 1
        };
        self.is_first.iter().map(rank).collect()
    }

    fn take(&self, positions: &[u32]) -> Self {
        let mut taken = Self { is_first: take(&self.is_first, positions), sides: [Vector::NULL; 2] };
        let ranks = taken.part(&take(&self.ranks(), positions));
        taken.sides = [0, 1].map(|side| self.sides[side].take(&ranks[side]));
        taken
    }
}

pub(super) type Members<'a> = Vec<(&'a str, Vector<'a>)>;

impl<'a> Vector<'a> {
    pub const NULL: Self = Self::Same(Value::Null);

    /// Whether it holds objects that have not been built.
    pub fn is_wide(&self) -> bool {
        matches!(self, Self::Records | Self::Objects(_))
    }

    /// Those at the `positions`, which may repeat.
    pub fn take(&self, positions: &[u32]) -> Self {
        match self {
            Self::Same(_) | Self::Records | Self::Stored(_) => self.clone(),
            Self::Tokens(all) => Self::Tokens(take(all, positions).into()),
            Self::Ints(all) => Self::Ints(take(all, positions).into()),
            Self::Floats(all) => Self::Floats(take(all, positions).into()),
            Self::Quotients(all) => Self::Quotients(take(all, positions).into()),
            Self::Decimals(all) => Self::Decimals(all.take(positions)),
            Self::Bools(all) => Self::Bools(take(all, positions).into()),
            Self::Values(all) => take(all, positions).into(),
            // Repeated, they could pass the limit of an array's size.
            Self::Texts(all) => {
                let all = Vec::from_iter(all.iter().map(|text| Value::from(text.unwrap_or_default().to_owned())));
                take(&all, positions).into()
            }
            Self::Objects(members) => Self::Objects(take_members(members, positions).into()),
            Self::Lists(all) => {
                Self::Lists(Lists { ranges: take(&all.ranges, positions), items: all.items.clone() }.into())
            }
            Self::Mixed(mixed) => Self::Mixed(mixed.take(positions).into()),
        }
    }

    /// `None` unless it is a string that is written with quotes, in a vector that holds its own values.
    #[inline]
    pub fn text_at(&self, position: usize) -> Option<&str> {
        let value = match self {
            Self::Texts(all) => return Some(all.value(position)),
            Self::Same(value) => value,
            Self::Values(all) => &all[position],
            _ => return None,
        };
        match value {
            Value::String(text) if !text.is_raw() => Some(text),
            _ => None,
        }
    }

    /// `None` unless it is known to hold only booleans.
    pub fn bools(&self, length: usize) -> Option<Rc<Vec<bool>>> {
        match self {
            Self::Bools(all) => Some(all.clone()),
            Self::Same(Value::Bool(truth)) => Some(vec![*truth; length].into()),
            _ => None,
        }
    }
}

impl<'a> From<Vec<Value<'a>>> for Vector<'a> {
    fn from(values: Vec<Value<'a>>) -> Self {
        Self::Values(values.into())
    }
}

pub(super) fn take<T: Clone>(all: &[T], positions: &[u32]) -> Vec<T> {
    positions.iter().map(|&position| all[position as usize].clone()).collect()
}

pub(super) fn take_members<'a>(members: &Members<'a>, positions: &[u32]) -> Members<'a> {
    members.iter().map(|(key, member)| (*key, member.take(positions))).collect()
}

/// The items of both, in the order that `is_first` gives.
pub(super) fn interleave<T>(first: Vec<T>, second: Vec<T>, is_first: &[bool]) -> Vec<T> {
    let mut sides = [second.into_iter(), first.into_iter()];
    is_first.iter().map(|&is_first| sides[usize::from(is_first)].next().expect("each has its item")).collect()
}

/// A key that is there already keeps its place.
pub(super) fn set_member<'a>(members: &mut Members<'a>, key: &'a str, vector: Vector<'a>) {
    match members.iter_mut().find(|(known, _)| *known == key) {
        Some((_, old)) => *old = vector,
        None => members.push((key, vector)),
    }
}

pub(super) fn positions_of(truths: &[bool], wanted: bool) -> Vec<u32> {
    let mut positions = vec![0; truths.len()];
    let mut count = 0;
    // It has no branch, since conditions often hold at random.
    for (position, &truth) in truths.iter().enumerate() {
        positions[count] = position as u32;
        count += usize::from(truth == wanted);
    }
    positions.truncate(count);
    positions
}
