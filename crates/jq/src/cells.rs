//! Strings that come from a column or a folder. Their writer had no choice of type, unlike a writer of JSON, so jq's rules
//! for strings can give a wrong result on them.

use std::cell::Cell;
use std::cmp::Ordering;

use mapjob_model::{Accepts, Doubt, Scalar, clip_end};

use crate::Host;
use crate::stop::{Result, Stop};
use crate::value::number::Operation;
use crate::value::{Text, Value};

/// Tells which strings of a record are cells. `file` is the name of the record's file, if it has one.
pub trait Columns {
    /// Whether any may be.
    fn has_cells(&self, file: Option<&str>) -> bool;

    /// `before` is the record's JSON up to the text, unless the text is computed or a literal.
    fn is_cell(&self, file: Option<&str>, text: &str, before: Option<&str>) -> bool;

    /// Whether [`Self::is_cell`] needs `before` to be right.
    fn needs_record(&self, file: Option<&str>) -> bool;

    /// Whether the cell's column could have had no other type, so that it may stand for an amount or a flag.
    fn is_untyped(&self, file: Option<&str>, text: &str) -> bool;
}

/// What one thread knows of the cells of all its records.
#[derive(Default)]
pub(crate) struct CellRules {
    pub columns: Option<Box<dyn Columns>>,
    /// Whether the record is the filter's argument, so that its input has no cells.
    pub is_argument: bool,
    /// Whether the host has been warned of a comparison of other strings.
    has_warned: Cell<bool>,
}

/// The cells of one record.
#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    pub rules: &'a CellRules,
    pub host: &'a dyn Host,
    pub record: &'a str,
}

impl<'a> Cells<'a> {
    /// The answer to a comparison, or `None` where jq's own stands. `field` names the field of one side, if it can.
    #[inline]
    pub fn compare<'f>(
        &self,
        values: [&Value<'a>; 2],
        accepts: Accepts,
        field: impl Fn() -> Option<&'f str>,
    ) -> Result<'a, Option<bool>> {
        let Some(doubt) = self.doubt(values, accepts) else {
            return Ok(self.order_as_times(values).map(|order| accepts.holds(order)));
        };
        let words = || explain(&format!("compares {}", doubt.what), field(), doubt.advice);
        if self.include_one_of(values) {
            return Err(Box::new(Stop::Doubtful(words())));
        }
        if !self.rules.has_warned.replace(true) {
            self.host.warn(&words());
        }
        Ok(None)
    }

    #[inline]
    pub fn doubt(&self, values: [&Value<'a>; 2], accepts: Accepts) -> Option<&'static Doubt> {
        let doubt = scalar(values[0])?.doubt(&scalar(values[1])?, accepts)?;
        let is_untyped =
            |value: &&Value<'a>| value.as_str().is_some_and(|text| self.is_untyped(text) && self.include(text));
        (!doubt.is_only_of_untyped_cells() || values.iter().any(is_untyped)).then_some(doubt)
    }

    /// The order of two timestamps, if one of them is a cell.
    #[inline]
    pub fn order_as_times(&self, values: [&Value<'a>; 2]) -> Option<Ordering> {
        self.rules.columns.as_ref()?;
        scalar(values[0])?.order_as_times(&scalar(values[1])?).filter(|_| self.include_one_of(values))
    }

    /// Refuses to join or repeat cells that spell numbers. A literal, or a computed string that is no cell's, is meant as text.
    pub fn check_arithmetic<'f>(
        &self,
        values: [&Value<'a>; 2],
        operation: Operation,
        field: impl Fn() -> Option<&'f str>,
    ) -> Result<'a, ()> {
        if self.rules.columns.is_none() {
            return Ok(());
        }
        let is_number = |text: &Text<'a>| match text {
            Text::Borrowed(text) => {
                (self.record.is_empty() || self.record_before(text).is_some())
                    && spells_number(text)
                    && self.include(text)
            }
            Text::Owned(text) => spells_number(text) && self.is_untyped(text) && self.is_copy(text),
        };
        let (what, advice) = match (operation, values) {
            (Operation::Add, [Value::String(left), Value::String(right)])
                if is_number(left) && is_number(right) && (self.is_untyped(left) || self.is_untyped(right)) =>
            {
                let advice =
                    r#"jq joins them. Convert both with `tonumber` for their sum, or write "\(.a)\(.b)" to join them"#;
                ("adds two strings that spell numbers", advice)
            }
            (
                Operation::Multiply,
                [Value::String(text), Value::Number(_)] | [Value::Number(_), Value::String(text)],
            ) if is_number(text) => {
                ("multiplies a string that spells a number", "jq repeats it. Convert it with `tonumber`")
            }
            (_, [left, right])
                if values.iter().all(|value| self.as_float(value).is_some())
                    && (left.as_str().or(right.as_str())).is_some() =>
            {
                let advice = "Such a float is a string here. Leave it as it is with `(.v | numbers) *= 2`, or test for it \
                              with `isnan` and `isinfinite`";
                ("computes with NaN or an infinity", advice)
            }
            _ => return Ok(()),
        };
        Err(Box::new(Stop::Doubtful(explain(what, field(), advice))))
    }

    /// A number, or a cell that stands for NaN or an infinity.
    pub fn as_float(&self, value: &Value<'a>) -> Option<f64> {
        match value {
            Value::String(text) if spells_non_finite(text) && self.include(text) => text.parse().ok(),
            other => other.as_f64(),
        }
    }

    pub fn may_exist(&self) -> bool {
        self.rules.columns.as_ref().is_some_and(|columns| columns.has_cells(self.host.file_name()))
    }

    pub fn include_one_of(&self, values: [&Value<'a>; 2]) -> bool {
        values.iter().filter_map(|value| value.as_str()).any(|text| self.include(text))
    }

    fn include(&self, text: &str) -> bool {
        let before = self.record_before(text);
        let is_cell = |columns: &dyn Columns| columns.is_cell(self.host.file_name(), text, before);
        let is_of_record = || !self.rules.is_argument || before.is_some() || spells_number(text) && self.is_copy(text);
        self.rules.columns.as_deref().is_some_and(is_cell) && is_of_record()
    }

    fn is_untyped(&self, text: &str) -> bool {
        self.rules.columns.as_ref().is_some_and(|columns| columns.is_untyped(self.host.file_name(), text))
    }

    /// Whether the record has the same text, as it does after a function such as `ascii_downcase` has changed nothing.
    fn is_copy(&self, text: &str) -> bool {
        self.record.is_empty()
            || memchr::memmem::find(self.record.as_bytes(), format!(":\"{text}\"").as_bytes()).is_some()
    }

    /// `None` unless the text is a part of the record's own.
    fn record_before(&self, text: &str) -> Option<&'a str> {
        let offset = text.as_ptr().addr().wrapping_sub(self.record.as_ptr().addr());
        self.record.get(..offset).filter(|_| offset < self.record.len())
    }
}

pub(crate) fn spells_number(text: &str) -> bool {
    Scalar::Text(text.as_bytes().into()).spells_number()
}

pub(crate) fn spells_non_finite(text: &str) -> bool {
    Scalar::Text(text.as_bytes().into()).spells_non_finite()
}

#[cold]
fn explain(what: &str, field: Option<&str>, advice: &str) -> String {
    let field = field.map(|name| format!(", at the field {:?}", clip_end(name, 100))).unwrap_or_default();
    format!("{what}{field}. {advice}")
}

/// Only a number's type counts, since a doubt needs a string on the other side.
#[inline]
fn scalar<'v>(value: &'v Value<'_>) -> Option<Scalar<'v>> {
    match value {
        Value::String(text) => Some(Scalar::Text(text.as_bytes().into())),
        Value::Number(_) => Some(Scalar::Int(0)),
        Value::Bool(truth) => Some(Scalar::Bool(*truth)),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}
