//! How types are written.

use std::fmt;
use std::str::FromStr;

use arrow_schema::Fields;
use mapjob_model::spec::Column;
use mapjob_model::{Error, Reason, clip_end};

use super::column_type::ColumnType;
use crate::error::first_repeat;

const NAMED: [(&str, ColumnType); 18] = [
    ("string", ColumnType::String),
    ("bool", ColumnType::Bool),
    ("int8", ColumnType::Int(8)),
    ("int16", ColumnType::Int(16)),
    ("int32", ColumnType::Int(32)),
    ("int64", ColumnType::Int(64)),
    ("uint8", ColumnType::Uint(8)),
    ("uint16", ColumnType::Uint(16)),
    ("uint32", ColumnType::Uint(32)),
    ("uint64", ColumnType::Uint(64)),
    ("float32", ColumnType::Float32),
    ("float64", ColumnType::Float64),
    ("date", ColumnType::Date),
    ("time", ColumnType::Time),
    ("timestamp", ColumnType::Timestamp),
    ("timestamp_local", ColumnType::TimestampLocal),
    ("binary", ColumnType::Binary),
    ("json", ColumnType::Json),
];

/// The columns of the `schema` of `section`, such as `output.files`.
pub(crate) fn parse_columns(section: &str, schema: &[Column]) -> Result<Vec<(String, ColumnType)>, Error> {
    let invalid = |message: String| Error::new(Reason::InvalidSpec, format!("{section}.schema{message}"));
    if let Some(name) = first_repeat(schema.iter().map(|column| column.name.as_str())) {
        return Err(invalid(format!(": {name:?} is listed twice")));
    }
    let parse = |(index, column): (usize, &Column)| match column.kind.parse() {
        Ok(kind) => Ok((column.name.clone(), kind)),
        Err(why) => Err(invalid(format!("[{index}].type: {why}"))),
    };
    schema.iter().enumerate().map(parse).collect()
}

/// The columns of the `schema` of `section`, with Arrow's types.
pub fn declared_fields(section: &str, schema: &[Column]) -> Result<Fields, Error> {
    Ok(parse_columns(section, schema)?.iter().map(|(name, kind)| kind.field(name)).collect())
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parser = Parser(text);
        let kind = parser.kind(0)?;
        if parser.0.trim().is_empty() { Ok(kind) } else { Err(parser.expected("the end")) }
    }
}

/// The text that is left.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn kind(&mut self, depth: usize) -> Result<ColumnType, String> {
        if depth > ColumnType::MAX_DEPTH {
            return Err(format!("types nest at most {} deep", ColumnType::MAX_DEPTH));
        }
        let word = self.until(|mark| !mark.is_alphanumeric() && mark != '_');
        let kind = match word {
            "decimal" if self.eat('(') => return self.decimal(),
            "list" if self.eat('<') => ColumnType::List(Box::new(self.kind(depth + 1)?)),
            "struct" if self.eat('<') => self.fields(depth + 1)?,
            "map" if self.eat('<') => match (self.kind(depth + 1)?, self.expect(',')?, self.kind(depth + 1)?) {
                (key, ..) if key == ColumnType::Json || !key.children().is_empty() => {
                    return Err("the keys of a map cannot be json, lists, structs or maps".into());
                }
                (key, (), value) => ColumnType::Map(Box::new([key, value])),
            },
            _ => {
                return NAMED.into_iter().find_map(|(name, kind)| (name == word).then_some(kind)).ok_or_else(|| {
                    let names = NAMED.map(|(name, _)| name).join(", ");
                    let nested = "decimal(P,S), list<TYPE>, struct<NAME: TYPE, ...> or map<TYPE, TYPE>";
                    format!("{:?} is not a type; use {names}, {nested}", clip_end(word, 40))
                });
            }
        };
        self.expect('>').map(|()| kind)
    }

    fn decimal(&mut self) -> Result<ColumnType, String> {
        let numbers = self.until(|mark| mark == ')').split_once(',');
        match numbers.map(|(precision, scale)| (precision.trim().parse(), scale.trim().parse())) {
            Some((Ok(precision @ 1..=ColumnType::MAX_PRECISION), Ok(scale))) if scale <= precision && self.eat(')') => {
                Ok(ColumnType::Decimal { precision, scale })
            }
            _ => Err(format!("in decimal(P,S), P is 1 to {} and S is 0 to P", ColumnType::MAX_PRECISION)),
        }
    }

    fn fields(&mut self, depth: usize) -> Result<ColumnType, String> {
        let mut fields = Vec::new();
        while fields.is_empty() || self.eat(',') {
            let name = self.name()?;
            self.expect(':')?;
            fields.push((name, self.kind(depth)?));
        }
        match first_repeat(fields.iter().map(|(name, _)| name.as_str())) {
            Some(name) => Err(format!("a struct has two fields named {name:?}")),
            None => Ok(ColumnType::Struct(fields)),
        }
    }

    /// A bare name, or a JSON string.
    fn name(&mut self) -> Result<String, String> {
        let bare = self.until(ends_name);
        if !bare.is_empty() {
            return Ok(bare.into());
        }
        let mut strings = serde_json::Deserializer::from_str(self.0).into_iter::<String>();
        let name = strings.next().and_then(Result::ok).ok_or_else(|| self.expected("a field's name"))?;
        self.0 = &self.0[strings.byte_offset()..];
        Ok(name)
    }

    fn until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        let text = self.0.trim_start();
        let taken;
        (taken, self.0) = text.split_at(text.find(ends).unwrap_or(text.len()));
        taken
    }

    fn eat(&mut self, mark: char) -> bool {
        self.0.trim_start().strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, mark: char) -> Result<(), String> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    fn expected(&self, what: &str) -> String {
        match self.0.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} before {:?}", clip_end(rest, 30)),
        }
    }
}

fn ends_name(mark: char) -> bool {
    mark.is_whitespace() || ":,<>\"".contains(mark)
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Map(entry) => write!(f, "map<{}, {}>", entry[0], entry[1]),
            Self::Struct(fields) => {
                let field = |(name, kind): &(String, ColumnType)| match name.is_empty() || name.contains(ends_name) {
                    true => format!("{}: {kind}", serde_json::Value::from(name.as_str())),
                    false => format!("{name}: {kind}"),
                };
                write!(f, "struct<{}>", fields.iter().map(field).collect::<Vec<_>>().join(", "))
            }
            _ => NAMED.iter().filter(|(_, kind)| kind == self).try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}
