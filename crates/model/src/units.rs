//! Sizes, periods and percentages as a spec spells them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A number of bytes, written as a Kubernetes quantity: `4096`, `128Mi`, `1.5G`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

const BINARY: [&str; 5] = ["Ki", "Mi", "Gi", "Ti", "Pi"];
const DECIMAL: [&str; 5] = ["k", "M", "G", "T", "P"];

impl Size {
    /// For people: `1.5 GiB`.
    pub fn rounded(self) -> String {
        match (self.0.max(1).ilog(1024) as usize).min(BINARY.len()) {
            0 => format!("{} B", self.0),
            power => format!("{:.1} {}B", self.0 as f64 / 1024f64.powi(power as i32), BINARY[power - 1]),
        }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scaled = |units: [&str; 5], base: f64| {
            (1..).zip(units).find_map(|(power, unit)| Some((text.strip_suffix(unit)?, base.powi(power))))
        };
        let (number, scale) = scaled(BINARY, 1024.0).or_else(|| scaled(DECIMAL, 1000.0)).unwrap_or((text, 1.0));
        match number.parse::<f64>().map(|number| number * scale) {
            Ok(bytes) if (0.0..9e18).contains(&bytes) => Ok(Self(bytes.round() as u64)),
            _ => Err(format!("{text:?} is not a size; write a Kubernetes quantity such as 128Mi or 1G")),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.max(1).trailing_zeros() as usize / 10).min(BINARY.len()) {
            0 => write!(f, "{}", self.0),
            power => write!(f, "{}{}", self.0 >> (10 * power), BINARY[power - 1]),
        }
    }
}

/// A length of time: `30s`, `10m`, `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|period| period.try_into().ok());
        parsed.map(Self).ok_or_else(|| format!("{text:?} is not a length of time; write it as 30s, 10m or 1h30m"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = jiff::SignedDuration::try_from(self.0).unwrap_or(jiff::SignedDuration::MAX);
        f.write_str(&format!("{period:#}").replace(' ', ""))
    }
}

/// A count, or a share of a total: `3`, `5%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CountOrPercent {
    Count(u32),
    Percent(f64),
}

impl CountOrPercent {
    /// The count for `total`, rounded down.
    pub fn of(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (f64::from(total) * percent / 100.0) as u32,
        }
    }
}

impl Default for CountOrPercent {
    fn default() -> Self {
        Self::Count(0)
    }
}

impl FromStr for CountOrPercent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|p| (0.0..=100.0).contains(p)).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        }
        .ok_or_else(|| format!("{text:?} is neither a count nor a percentage up to 100%"))
    }
}

impl Serialize for CountOrPercent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_u32(*count),
            Self::Percent(percent) => serializer.collect_str(&format_args!("{percent}%")),
        }
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Reads a string or a whole number through `FromStr`. A spelling that the API server would refuse is refused here,
/// since validation sees only the parsed value.
fn read_spelled<'de, T, D>(deserializer: D) -> Result<T, D::Error>
where
    T: FromStr<Err = String> + JsonSchema,
    D: Deserializer<'de>,
{
    let written = serde_json::Value::deserialize(deserializer)?;
    let text = written.as_str().map_or_else(|| written.to_string(), String::from);
    let value = text.parse().map_err(de::Error::custom)?;
    let schema = T::json_schema(&mut SchemaGenerator::default());
    let pattern = schema.as_value()["pattern"].as_str().unwrap_or_default();
    if written.is_u64() || (written.is_string() && crate::pattern::matches(pattern, &text)) {
        return Ok(value);
    }
    Err(de::Error::custom(format_args!("{written} must be a whole number, or text that matches {pattern}")))
}

/// Gives a type `Deserialize` and an inline schema.
macro_rules! spelled {
    ($type:ident, $schema:tt) => {
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                read_spelled(deserializer)
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

spelled!(Size, {
    "x-kubernetes-int-or-string": true, "maxLength": 24, "minimum": 1,
    "pattern": r"^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP]|e[0-9]{1,2})?$"
});
spelled!(Period, { "type": "string", "maxLength": 24, "pattern": "^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$", "minLength": 2 });
spelled!(CountOrPercent, {
    "x-kubernetes-int-or-string": true, "maxLength": 10, "minimum": 0, "maximum": 1_000_000,
    "pattern": r"^([0-9]{1,6}|100%|[0-9]{1,2}(\.[0-9]+)?%)$"
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_kubernetes_quantities() {
        for (text, bytes) in [("1", 1), ("32Ki", 32 << 10), ("1.5Gi", 3 << 29), ("2M", 2_000_000), ("1e3", 1000)] {
            assert_eq!(text.parse(), Ok(Size(bytes)));
            assert_eq!(Size(bytes).to_string().parse(), Ok(Size(bytes)));
        }
        for text in ["", "10MB", "-1", "1K", "NaN", "inf", "99999Pi"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn periods_and_percentages_round_trip() {
        assert_eq!("90m".parse::<Period>().unwrap().to_string(), "1h30m");
        assert_eq!("2.5%".parse::<CountOrPercent>().unwrap().of(130), 3);
        assert!("101%".parse::<CountOrPercent>().is_err());
    }
}
