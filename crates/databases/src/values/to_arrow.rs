//! Rows of a database's text, as Arrow arrays of the source's own types.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BinaryBuilder, BooleanBuilder, FixedSizeBinaryBuilder, ListBuilder, PrimitiveBuilder, StringBuilder,
    make_builder,
};
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType, UInt64Type,
};
use arrow_array::{ArrowPrimitiveType, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use jiff::civil::{Date, Time};
use mapjob_formats::Mark;
use mapjob_model::{Error, Reason, Result};

use super::array::Item;
use super::{Misfit, Row, ToJson, array, binary, utf8};
use crate::binary_copy;
use crate::dialect::Engine;
use crate::sql_type::SqlType;
use crate::table::Column;

const MICROS_A_DAY: i64 = 86_400_000_000;
const NO_FORM: Misfit = "Parquet's type has no form for the value (NaN, infinity, 24:00 or a zero date); \
                         cast the column to text in a query";
const NOT_A_LIST: Misfit = "the array has several dimensions or does not start at 1, which a Parquet list \
                            cannot say; cast the column to text in a query";

pub(crate) struct BatchBuilder {
    schema: SchemaRef,
    columns: Vec<(SqlType, Box<dyn ArrayBuilder>)>,
    cells: CellWriter,
    /// The good rows. One that did not fit may follow them, and is cut off by `finish`.
    rows: usize,
    /// Those of the row in hand.
    numbers: Vec<i128>,
}

struct CellWriter {
    engine: Engine,
    json: ToJson,
    bytes: Vec<u8>,
    element: Vec<u8>,
}

impl BatchBuilder {
    pub fn new(engine: Engine, columns: &[Column]) -> Self {
        let fields: Vec<_> = columns.iter().map(|column| field(&column.name, &column.kind)).collect();
        let builder = |column: &Column| (column.kind.clone(), make_builder(&data_type(&column.kind), 0));
        let cells = CellWriter { engine, json: ToJson::new(engine), bytes: Vec::new(), element: Vec::new() };
        Self {
            schema: Arc::new(Schema::new(fields)),
            columns: columns.iter().map(builder).collect(),
            cells,
            rows: 0,
            numbers: Vec::new(),
        }
    }

    /// Adds a row. After an error, which gives the column's place, `finish` must come before the next row.
    pub fn push(&mut self, row: &Row) -> Result<(), (usize, Misfit)> {
        for (place, (kind, builder)) in self.columns.iter_mut().enumerate() {
            self.cells.append(kind, builder.as_mut(), row.cell(place)).map_err(|misfit| (place, misfit))?;
        }
        self.rows += 1;
        Ok(())
    }

    /// The same for the fields of binary COPY. After `None` nothing has been added.
    pub fn push_binary(&mut self, fields: &[Option<&[u8]>]) -> Option<Result<(), (usize, Misfit)>> {
        fn put<T: ArrowPrimitiveType>(to: &mut dyn ArrayBuilder, value: T::Native) {
            typed::<PrimitiveBuilder<T>>(to).append_value(value);
        }
        self.numbers.clear();
        for ((kind, _), field) in self.columns.iter().zip(fields.get(..self.columns.len())?) {
            self.numbers.push(field.map_or(Some(0), |value| binary_copy::number(kind, value))?);
        }
        for (place, ((kind, to), &number)) in self.columns.iter_mut().zip(&self.numbers).enumerate() {
            let to = to.as_mut();
            match (&*kind, fields[place]) {
                (SqlType::Bool, Some(_)) => typed::<BooleanBuilder>(to).append_value(number != 0),
                (SqlType::Int16, Some(_)) => put::<Int16Type>(to, number as i16),
                (SqlType::Int32, Some(_)) => put::<Int32Type>(to, number as i32),
                (SqlType::Int64, Some(_)) => put::<Int64Type>(to, number as i64),
                (SqlType::Decimal(_), Some(_)) => put::<Decimal128Type>(to, number),
                (SqlType::Date, Some(_)) => put::<Date32Type>(to, number as i32),
                (SqlType::Timestamp | SqlType::TimestampTz, Some(_)) => {
                    put::<TimestampMicrosecondType>(to, number as i64)
                }
                (SqlType::Bytes, Some(bytes)) => typed::<BinaryBuilder>(to).append_value(bytes),
                (SqlType::Uuid, Some(bytes)) if typed::<FixedSizeBinaryBuilder>(to).append_value(bytes).is_ok() => {}
                (_, text) if let Err(misfit) = self.cells.append(kind, to, text) => return Some(Err((place, misfit))),
                _ => {}
            }
        }
        self.rows += 1;
        Some(Ok(()))
    }

    /// Whether a writer that has these columns makes of the rows just what it would of their JSON.
    pub fn fits(&self, written: &RecordBatch) -> bool {
        let is_alike = |own: &Field, other: &Field| match (own.data_type(), other.data_type()) {
            // In the JSON of a list, a document that is an array looks like one more dimension.
            (DataType::List(item), _) if Mark::of(item) == Some(Mark::Json) => false,
            (DataType::Decimal128(..), DataType::Decimal128(..)) => true,
            (DataType::Timestamp(_, zone), DataType::Timestamp(_, other)) => zone.is_some() == other.is_some(),
            (kind, other_kind) => {
                Mark::of(own) == Mark::of(other) && (kind == other_kind || kind.is_integer() && other_kind.is_integer())
            }
        };
        let fits =
            |own: &Arc<Field>| written.schema_ref().field_with_name(own.name()).is_ok_and(|other| is_alike(own, other));
        self.schema.fields().iter().all(fits)
    }

    pub fn finish(&mut self) -> Result<RecordBatch> {
        let rows = std::mem::take(&mut self.rows);
        let arrays = self.columns.iter_mut().map(|(_, builder)| builder.finish().slice(0, rows)).collect();
        RecordBatch::try_new(self.schema.clone(), arrays)
            .map_err(|error| Error::new(Reason::QueryFailed, format!("the rows do not make a batch: {error}")))
    }
}

/// The extension names become Parquet's UUID and JSON types.
pub(crate) fn field(name: &str, kind: &SqlType) -> Field {
    let field = Field::new(name, data_type(kind), true);
    let extension = match kind {
        SqlType::Uuid => "arrow.uuid",
        SqlType::Json => "arrow.json",
        _ => return field,
    };
    let metadata = [("ARROW:extension:name", extension), ("ARROW:extension:metadata", "")];
    field.with_metadata(HashMap::from(metadata.map(|(key, value)| (key.to_owned(), value.to_owned()))))
}

fn data_type(kind: &SqlType) -> DataType {
    match kind {
        SqlType::Bool => DataType::Boolean,
        SqlType::Int16 => DataType::Int16,
        SqlType::Int32 => DataType::Int32,
        SqlType::Int64 => DataType::Int64,
        SqlType::UInt64 => DataType::UInt64,
        SqlType::Float32 => DataType::Float32,
        SqlType::Float64 => DataType::Float64,
        SqlType::Decimal(Some((precision, scale))) => DataType::Decimal128(*precision, *scale),
        SqlType::Date => DataType::Date32,
        SqlType::Time => DataType::Time64(TimeUnit::Microsecond),
        SqlType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        SqlType::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        SqlType::Bytes => DataType::Binary,
        SqlType::Uuid => DataType::FixedSizeBinary(16),
        SqlType::Array { element, nested: false } => DataType::List(Arc::new(field("element", element))),
        SqlType::Decimal(None)
        | SqlType::Duration
        | SqlType::Json
        | SqlType::Text
        | SqlType::Token
        | SqlType::Array { .. } => DataType::Utf8,
    }
}

impl CellWriter {
    fn append(&mut self, kind: &SqlType, to: &mut dyn ArrayBuilder, cell: Option<&[u8]>) -> Result<(), Misfit> {
        match kind {
            SqlType::Bool => typed::<BooleanBuilder>(to).append_option(cell.map(|text| text == b"t")),
            SqlType::Int16 => primitive::<Int16Type>(to, cell, parse)?,
            SqlType::Int32 => primitive::<Int32Type>(to, cell, parse)?,
            SqlType::Int64 => primitive::<Int64Type>(to, cell, parse)?,
            SqlType::UInt64 => primitive::<UInt64Type>(to, cell, parse)?,
            SqlType::Float32 => primitive::<Float32Type>(to, cell, parse)?,
            SqlType::Float64 => primitive::<Float64Type>(to, cell, parse)?,
            SqlType::Decimal(Some((_, scale))) => primitive::<Decimal128Type>(to, cell, |text| unscaled(text, *scale))?,
            SqlType::Date => primitive::<Date32Type>(to, cell, |text| days(text.trim_end_matches(" BC"), text))?,
            SqlType::Time => primitive::<Time64MicrosecondType>(to, cell, micros_of_day)?,
            SqlType::Timestamp | SqlType::TimestampTz => primitive::<TimestampMicrosecondType>(to, cell, micros)?,
            SqlType::Bytes => match cell {
                Some(text) => typed::<BinaryBuilder>(to).append_value(binary(self.engine, text, &mut self.bytes)?),
                None => typed::<BinaryBuilder>(to).append_null(),
            },
            SqlType::Uuid => match cell {
                Some(text) => typed::<FixedSizeBinaryBuilder>(to).append_value(uuid(text)?).map_err(|_| NO_FORM)?,
                None => typed::<FixedSizeBinaryBuilder>(to).append_null(),
            },
            SqlType::Array { element, nested: false } => {
                let list = typed::<ListBuilder<Box<dyn ArrayBuilder>>>(to);
                let filled = cell.map_or(Ok(()), |text| self.elements(element, list.values().as_mut(), text));
                list.append(cell.is_some());
                filled?;
            }
            SqlType::Array { .. } if cell.is_some_and(array::is_plain) => {
                self.bytes.clear();
                self.json.write(kind, cell, &mut self.bytes)?;
                typed::<StringBuilder>(to).append_value(utf8(&self.bytes)?);
            }
            _ => typed::<StringBuilder>(to).append_option(cell.map(utf8).transpose()?),
        }
        Ok(())
    }

    fn elements(&mut self, kind: &SqlType, to: &mut dyn ArrayBuilder, text: &[u8]) -> Result<(), Misfit> {
        if !array::is_plain(text) || text.starts_with(b"{{") {
            return Err(NOT_A_LIST);
        }
        let mut scratch = std::mem::take(&mut self.element);
        let appended = array::walk(text, &mut scratch, |item| match item {
            Item::Element(cell) => self.append(kind, to, cell),
            _ => Ok(()),
        });
        self.element = scratch;
        appended
    }
}

fn typed<B: ArrayBuilder>(builder: &mut dyn ArrayBuilder) -> &mut B {
    builder.as_any_mut().downcast_mut().expect("the builder was made from the same kind")
}

fn primitive<T: ArrowPrimitiveType>(
    to: &mut dyn ArrayBuilder,
    cell: Option<&[u8]>,
    convert: impl Fn(&str) -> Option<T::Native>,
) -> Result<(), Misfit> {
    let value = cell.map(|text| convert(utf8(text)?).ok_or(NO_FORM)).transpose()?;
    typed::<PrimitiveBuilder<T>>(to).append_option(value);
    Ok(())
}

fn parse<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn uuid(text: &[u8]) -> Result<[u8; 16], Misfit> {
    let mut digits = text.iter().filter(|byte| **byte != b'-').map(|byte| char::from(*byte).to_digit(16));
    digits.try_fold(0u128, |sum, digit| Some(sum << 4 | u128::from(digit?))).map(u128::to_be_bytes).ok_or(NO_FORM)
}

/// The number times ten to the `scale`.
fn unscaled(text: &str, scale: i8) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut digits = whole.trim_start_matches('-').chars().chain(fraction.chars());
    let value = digits.try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;
    let value = value.checked_mul(10i128.pow((scale as u32).checked_sub(fraction.len() as u32)?))?;
    Some(if whole.starts_with('-') { -value } else { value })
}

/// Days since 1970 of `date`, the start of a value `whole` that may end in ` BC`.
fn days(date: &str, whole: &str) -> Option<i32> {
    let (year, rest) = date.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let year: i32 = parse(year)?;
    let year = if whole.ends_with(" BC") { 1 - year } else { year };
    // The calendar repeats every 400 years, which brings any year within jiff's range.
    let date = Date::new(year.rem_euclid(400) as i16, parse(month)?, parse(day)?).ok()?;
    let cycles = i64::from(year.div_euclid(400));
    i32::try_from(date.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24 + cycles * 146_097).ok()
}

fn micros_of_day(time: &str) -> Option<i64> {
    i64::try_from(parse::<Time>(time)?.duration_since(Time::midnight()).as_micros()).ok()
}

fn micros(text: &str) -> Option<i64> {
    let (date, time) = text.trim_end_matches(" BC").split_once(' ')?;
    let midnight = i64::from(days(date, text)?).checked_mul(MICROS_A_DAY)?;
    midnight.checked_add(micros_of_day(time.strip_suffix("+00").unwrap_or(time))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_and_times_keep_every_digit() {
        assert_eq!(unscaled("-0.05", 4), Some(-500));
        assert_eq!(unscaled(&"9".repeat(38), 0), Some(10i128.pow(38) - 1));
        assert_eq!(unscaled("NaN", 2), None);
        assert_eq!(micros("1969-12-31 23:59:59.999999+00"), Some(-1));
        assert_eq!(micros("0001-12-31 00:00:00 BC"), Some(-719_163 * MICROS_A_DAY));
        assert_eq!(micros("0000-00-00 00:00:00"), None);
    }
}
