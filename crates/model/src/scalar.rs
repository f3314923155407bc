//! How a column's value compares with another: in jq's order, except that timestamps compare as times.

mod spelled;

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::timestamp;

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// The nearest float to a number.
    Float(f64),
    Text(Cow<'a, [u8]>),
}

/// Whether a comparison holds if its left side is less than, equal to and greater than its right side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accepts(pub [bool; 3]);

impl Accepts {
    pub const EQUAL: Self = Self([false, true, false]);
    /// Against `false`, this is what jq takes for true.
    pub const TRUTH: Self = Self([false, false, true]);

    #[inline]
    pub fn holds(self, order: Ordering) -> bool {
        self.0[(order as i8 + 1) as usize]
    }

    /// The same comparison with its sides exchanged.
    #[must_use]
    pub fn mirrored(self) -> Self {
        let [less, equal, greater] = self.0;
        Self([greater, equal, less])
    }

    fn is_ordered(self) -> bool {
        self.0[0] != self.0[2]
    }
}

/// A comparison that jq decides by its values' types or spelling, where its author hardly meant that.
#[derive(Debug, PartialEq)]
pub struct Doubt {
    /// Words that follow "compares".
    pub what: &'static str,
    pub advice: &'static str,
}

impl Doubt {
    /// Where a column could have been of booleans, "NO" is more likely Norway, and a condition a test for null.
    pub fn is_only_of_untyped_cells(&self) -> bool {
        *self == FLAG_AS_TEXT
    }
}

const STRING_AND_NUMBER: Doubt = Doubt {
    what: "a string with a number",
    advice: "To jq every string is greater than every number. Convert the string, as in `(.n | tonumber) >= 4`, or with \
             `tonumber?` to pass over text that is no number",
};
const NOT_FINITE: Doubt = Doubt {
    what: "NaN or an infinity with a number",
    advice: "Such a float is a string here. Pass over it with `(.v | numbers) > 4`, or test for it with `isnan`",
};
const STRING_AND_BOOLEAN: Doubt = Doubt {
    what: "a string with a boolean",
    advice: "The two are never equal. Compare with a string, as in `.flag == \"true\"`",
};
const FALSE_AS_TEXT: Doubt = Doubt {
    what: "the string \"false\" with a boolean, or takes it as a condition",
    advice: "To jq every string is true. Write `.flag == \"true\"`, or `.flag != null` to test for a value",
};
const NUMBERS_AS_TEXT: Doubt = Doubt {
    what: "numbers as text",
    advice: "There \"10\" comes before \"9\". Convert both with `tonumber`; to mean the order of text, write `[.a] < [.b]`",
};
const AMOUNTS_AS_TEXT: Doubt = Doubt {
    what: "formatted numbers as text",
    advice: "There \"1,200\" comes before \"500\". Convert them, as in `(.n | gsub(\",\"; \"\") | tonumber) > 500`, or with \
             `sub(\",\"; \".\")` for a decimal comma; to mean the order of text, write `[.a] < [.b]`",
};
const DATES_AS_TEXT: Doubt = Doubt {
    what: "dates as text",
    advice: "There \"12/31/2025\" comes after \"01/01/2026\". Convert them, as in `(.day | strptime(\"%m/%d/%Y\") | \
             strftime(\"%Y-%m-%d\")) >= \"2026-01-01\"`; to mean the order of text, write `[.a] < [.b]`",
};
const ZERO_AS_TEXT: Doubt = Doubt {
    what: "the string \"0\" with a boolean, or takes it as a condition",
    advice: "To jq every string is true. Write `.flag == \"1\"`, or `.flag != null` to test for a value",
};
const FLAG_AS_TEXT: Doubt = Doubt {
    what: "an empty string or one such as \"no\" or \"t\" with a boolean, or takes it as a condition",
    advice: "To jq every string is true, and none equals a boolean. Write `.flag == \"yes\"`, `.name != \"\"`, or `.flag != \
             null` to test for a value",
};

impl Scalar<'_> {
    /// `None` where only the numbers' own digits can tell.
    #[inline]
    pub fn compare(&self, other: &Scalar<'_>) -> Option<Ordering> {
        let roughly = |left: f64, right: f64| left.partial_cmp(&right).filter(|order| order.is_ne());
        match (self, other) {
            (Self::Int(left), Scalar::Int(right)) => Some(left.cmp(right)),
            (Self::Text(left), Scalar::Text(right)) => {
                Some(self.order_as_times(other).unwrap_or_else(|| left.as_ref().cmp(right.as_ref())))
            }
            (&Self::Int(left), &Scalar::Float(right)) => roughly(left as f64, right),
            (&Self::Float(left), &Scalar::Int(right)) => roughly(left, right as f64),
            (&Self::Float(left), &Scalar::Float(right)) => roughly(left, right),
            _ => Some(self.rank().cmp(&other.rank())),
        }
    }

    /// The order of two timestamps, where that of their text may be another.
    #[inline]
    pub fn order_as_times(&self, other: &Scalar<'_>) -> Option<Ordering> {
        let (Self::Text(left), Scalar::Text(right)) = (self, other) else { return None };
        timestamp::order(left, right)
    }

    #[inline]
    pub fn doubt(&self, other: &Scalar<'_>, accepts: Accepts) -> Option<&'static Doubt> {
        match (self, other) {
            (Self::Text(left), Scalar::Text(right)) if accepts.is_ordered() => {
                let Some((first, second)) = number(left).zip(number(right)) else {
                    return doubt_of_spelling(left, right, accepts);
                };
                let by_value = first.partial_cmp(&second)?;
                // Floats cannot tell long ids apart, and the text of two that are equally long can.
                let is_tie = by_value.is_eq() && left.len() == right.len();
                (!is_tie && accepts.holds(by_value) != accepts.holds(left.cmp(right))).then_some(&NUMBERS_AS_TEXT)
            }
            (Self::Text(text), Scalar::Int(_) | Scalar::Float(_)) => doubt_beside_number(text, accepts),
            (Self::Int(_) | Self::Float(_), Scalar::Text(text)) => doubt_beside_number(text, accepts),
            (Self::Text(text), Scalar::Bool(_)) => doubt_beside_boolean(text, accepts),
            (Self::Bool(_), Scalar::Text(text)) => doubt_beside_boolean(text, accepts),
            _ => None,
        }
    }

    /// Whether it is a string that spells a number.
    #[inline]
    pub fn spells_number(&self) -> bool {
        matches!(self, Self::Text(text) if number(text).is_some())
    }

    /// Whether it is the string that stands for a float that is not finite.
    #[inline]
    pub fn spells_non_finite(&self) -> bool {
        matches!(self, Self::Text(text) if is_non_finite(text))
    }

    /// Whether every string but a date or a timestamp compares with this value by the order of text alone, and with no doubt.
    pub fn is_plain_beside_text(&self, accepts: Accepts) -> bool {
        match self {
            Self::Null => true,
            Self::Bool(_) | Self::Int(_) | Self::Float(_) => false,
            Self::Text(text) => {
                let is_other_date = || !timestamp::starts_with_date(text) && spelled::date(text).is_some();
                let is_value = number(text).is_some() || spelled::amount(text).is_some() || is_other_date();
                !(timestamp::starts_as_one(text) || accepts.is_ordered() && is_value)
            }
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(truth) => 1 + u8::from(*truth),
            Self::Int(_) | Self::Float(_) => 3,
            Self::Text(_) => 4,
        }
    }
}

/// Whether two formatted numbers, or two dates, may have another order than their text.
fn doubt_of_spelling(left: &[u8], right: &[u8], accepts: Accepts) -> Option<&'static Doubt> {
    if timestamp::starts_with_date(left) && timestamp::starts_with_date(right) {
        return None;
    }
    let differs = |order: Ordering| accepts.holds(order) != accepts.holds(left.cmp(right));
    if let Some(first) = spelled::amount(left) {
        return spelled::orders(first, spelled::amount(right)?).any(differs).then_some(&AMOUNTS_AS_TEXT);
    }
    // Within one day, the time that follows decides.
    let mut orders = spelled::orders(spelled::date(left)?, spelled::date(right)?).filter(|order| order.is_ne());
    orders.any(differs).then_some(&DATES_AS_TEXT)
}

/// Text that is no number is rightly unequal to one.
fn doubt_beside_number(text: &[u8], accepts: Accepts) -> Option<&'static Doubt> {
    match text {
        _ if is_non_finite(text) => accepts.is_ordered().then_some(&NOT_FINITE),
        _ => (accepts.is_ordered() || number(text).is_some()).then_some(&STRING_AND_NUMBER),
    }
}

fn is_non_finite(text: &[u8]) -> bool {
    matches!(text, b"NaN" | b"Infinity" | b"-Infinity")
}

fn doubt_beside_boolean(text: &[u8], accepts: Accepts) -> Option<&'static Doubt> {
    let is_among = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    match accepts.is_ordered() {
        _ if text.len() > "false".len() => None,
        true if text == b"0" => Some(&ZERO_AS_TEXT),
        true if is_among(&["false"]) => Some(&FALSE_AS_TEXT),
        false if is_among(&["false", "true"]) => Some(&STRING_AND_BOOLEAN),
        false if is_among(&["yes", "y", "t", "on", "1", "0"]) => Some(&FLAG_AS_TEXT),
        true if is_among(&["", "0.0"]) => Some(&FLAG_AS_TEXT),
        _ => is_among(&["no", "n", "f", "off"]).then_some(&FLAG_AS_TEXT),
    }
}

/// An exponent is not read, since hexadecimal ids look like numbers with one.
#[inline]
fn number(text: &[u8]) -> Option<f64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if !digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) {
        return None;
    }
    str::from_utf8(text).ok()?.parse().ok()
}
