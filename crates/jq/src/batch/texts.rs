//! Operators and functions on whole vectors of strings. Each gives up where its answer could differ from the machine's.

use std::fmt::Write;

use arrow_array::StringArray;
use arrow_array::builder::StringBuilder;
use arrow_buffer::OffsetBuffer;
use mapjob_model::Scalar;

use super::eval::{Batch, MOST_RESULTS, MOST_TEXT_BYTES};
use super::frame::Frame;
use super::numbers::Numbers;
use super::vector::{Lists, Vector};
use crate::arithmetic::Operator;
use crate::builtins::Native;
use crate::cells::{spells_non_finite, spells_number};
use crate::value::{Text, Value};

impl<'a> Batch<'_, 'a> {
    /// For a function whose argument, if it has one, is the same string for all.
    pub fn call_on_texts(
        &self,
        frame: &Frame<'a>,
        native: Native,
        input: &Vector<'a>,
        arguments: &[Vector<'a>],
    ) -> Option<Vector<'a>> {
        let argument = match arguments {
            [] => &"".into(),
            [Vector::Same(argument)] => argument,
            _ => return None,
        };
        let part = argument.as_str()?;
        Some(match native {
            Native::Length(_) => {
                let lengths = self.each_text(frame, input, None, |text| Some(text.character_count() as i64))?;
                // The zero of `Ints` is a computed one, which has a sign.
                match lengths.contains(&0) {
                    true => Vec::from_iter(lengths.into_iter().map(Value::from)).into(),
                    false => Vector::Ints(lengths.into()),
                }
            }
            Native::Contains(_) => {
                Vector::Bools(self.each_text(frame, input, None, |text| Some(text.has_part(part)))?.into())
            }
            Native::TestsText(_, test) => {
                Vector::Bools(self.each_text(frame, input, None, |text| Some(test(text, part)))?.into())
            }
            // A part of an owned string is a copy, whose memory the machine counts.
            Native::CutsText(_, cut) => {
                let keep = |text: &Text<'a>| match text {
                    Text::Borrowed(whole) => Some(Value::from(cut(whole, part).unwrap_or(whole))),
                    Text::Owned(_) => None,
                };
                self.each_text(frame, input, None, keep)?.into()
            }
            Native::Test(_) => {
                let (_, search) = self.machine.context.search(argument, argument, &Value::Null).ok()?;
                Vector::Bools(self.each_text(frame, input, None, |text| search.test(text).ok())?.into())
            }
            Native::Split(_) if !part.is_empty() => self.split(frame, input, part)?,
            Native::Recases(recase) => {
                let mut all = String::new();
                let append = |text: &Text<'a>| {
                    (all.len() + text.len() <= MOST_TEXT_BYTES).then(|| all.push_str(text))?;
                    Some(text.len())
                };
                let ends = OffsetBuffer::from_lengths(self.each_text(frame, input, None, append)?);
                recase(&mut all);
                Vector::Texts(StringArray::new(ends, all.into_bytes().into(), None).into())
            }
            _ => return None,
        })
    }

    fn split(&self, frame: &Frame<'a>, input: &Vector<'a>, separator: &str) -> Option<Vector<'a>> {
        let mut items = Vec::new();
        let split = |text: &Text<'a>| {
            let &Text::Borrowed(text) = text else { return None };
            let start = items.len();
            let room = MOST_RESULTS - start;
            match *separator.as_bytes() {
                _ if text.is_empty() => {}
                [byte] => {
                    let mut from = 0;
                    let ends = memchr::memchr_iter(byte, text.as_bytes()).chain([text.len()]);
                    items.extend(ends.take(room).map(|end| &text[std::mem::replace(&mut from, end + 1)..end]));
                }
                _ => items.extend(text.split(separator).take(room)),
            }
            (items.len() < MOST_RESULTS).then_some(start..items.len())
        };
        let ranges = self.each_text(frame, input, None, split)?;
        Some(Vector::Lists(Lists { ranges, items: items.into() }.into()))
    }

    /// `None` if `map` gives that, if a value is no string, or if one is null and `of_null` is not set.
    #[inline]
    fn each_text<T: Clone>(
        &self,
        frame: &Frame<'a>,
        input: &Vector<'a>,
        of_null: Option<T>,
        mut map: impl FnMut(&Text<'a>) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut results = Vec::with_capacity(frame.len());
        let of_stored = |text: Option<&'a str>| {
            results.push(text.map_or_else(|| of_null.clone(), |text| map(&text.into()))?);
            Some(())
        };
        if let Vector::Stored(place) = input
            && let Some(is_whole) = self.columns.each_text(*place, &frame.rows, of_stored)
        {
            return is_whole.then_some(results);
        }
        for value in self.values(input.clone(), &frame.rows).iter() {
            results.push(match value {
                Value::String(text) => map(text)?,
                Value::Null => of_null.clone()?,
                _ => return None,
            });
        }
        Some(results)
    }

    pub fn to_texts(&self, frame: &Frame<'a>, input: &Vector<'a>) -> Option<Vector<'a>> {
        let Some(Numbers::Ints(all)) = self.numbers(frame, input, Operator::Join) else {
            let values = self.values(input.clone(), &frame.rows);
            let is_text = |value: &Value<'a>| matches!(value, Value::String(text) if !text.is_raw());
            return values.iter().all(is_text).then_some(Vector::Values(values));
        };
        let mut texts = StringBuilder::with_capacity(all.len(), 8 * all.len());
        let mut digits = itoa::Buffer::new();
        all.iter().for_each(|whole| texts.append_value(digits.format(*whole)));
        Some(Vector::Texts(texts.finish().into()))
    }

    /// `None` unless all are strings that are joined without a doubt.
    pub fn join(
        &self,
        frame: &Frame<'a>,
        left: &Vector<'a>,
        operator: Operator,
        right: &Vector<'a>,
    ) -> Option<Vector<'a>> {
        let flat = |side: &Vector<'a>| match side {
            Vector::Same(_) | Vector::Texts(_) => side.clone(),
            others => Vector::Values(self.values(others.clone(), &frame.rows)),
        };
        let may_be_text = |side: &Vector<'a>| match side {
            Vector::Same(value) => matches!(value, Value::String(_)),
            Vector::Stored(place) => !self.columns.is_numeric(*place),
            others => !matches!(others, Vector::Ints(_) | Vector::Floats(_) | Vector::Decimals(_) | Vector::Mixed(_)),
        };
        if !may_be_text(left) || !may_be_text(right) {
            return None;
        }
        let is_number = |text| spells_number(text) || spells_non_finite(text);
        let left = flat(left);
        let right = flat(right);
        let mut joined = StringBuilder::with_capacity(frame.len(), 16 * frame.len());
        for position in 0..frame.len() {
            let start = left.text_at(position)?;
            let end = right.text_at(position)?;
            let may_be_sum = operator != Operator::Join && is_number(start) && is_number(end);
            if may_be_sum || joined.values_slice().len() + start.len() + end.len() > MOST_TEXT_BYTES {
                return None;
            }
            joined.write_str(start).ok()?;
            joined.append_value(end);
        }
        Some(Vector::Texts(joined.finish().into()))
    }

    /// For strings and nulls beside a literal that can raise no doubt.
    pub fn compare_texts(
        &self,
        frame: &Frame<'a>,
        left: &Vector<'a>,
        operator: Operator,
        right: &Vector<'a>,
    ) -> Option<Vector<'a>> {
        let (Vector::Same(Value::String(literal)), accepts) = (right, operator.accepts()?) else { return None };
        let literal: &str = literal;
        let scalar = Scalar::Text(literal.as_bytes().into());
        if !scalar.is_plain_beside_text(accepts) {
            return None;
        }
        let may_be_date = !literal.starts_with(char::is_alphabetic);
        let needs_care = |text: &str| {
            let own = Scalar::Text(text.as_bytes().into());
            own.order_as_times(&scalar).is_some() || own.doubt(&scalar, accepts).is_some()
        };
        let holds = |text: &Text<'a>| match &**text {
            text if may_be_date && needs_care(text) => None,
            text if accepts.0[0] == accepts.0[2] => Some(accepts.0[usize::from(text == literal)]),
            text => Some(accepts.holds(text.cmp(literal))),
        };
        Some(Vector::Bools(self.each_text(frame, left, Some(accepts.0[0]), holds)?.into()))
    }
}
