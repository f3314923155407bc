//! The fields of a batch's records, which are Arrow's arrays or have been read from JSON.

use std::cell::{Cell, OnceCell};
use std::cmp::Ordering;
use std::rc::Rc;

use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, Decimal128Type, Float64Type, Int16Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayAccessor, ArrayRef, RecordBatch};
use arrow_schema::DataType;
use mapjob_model::{Scalar, ValueType};
use mapjob_text::KeyCache;

use super::decimals::Decimals;
use super::nested::{self, is_stepped_into};
use super::numbers::Numbers;
use super::vector::{Vector, take};
use crate::Program;
use crate::column_types::{mark, of_column};
use crate::json::{Reader, Token};
use crate::value::{Number, Value};

/// A longer record is deferred, since its tokens could take twenty times its size.
const LONGEST_NESTED: usize = 256 << 10;

/// Appends the JSON of a column's value in a row.
pub type Encoder<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

#[derive(Clone, Copy)]
pub enum BatchInput<'a> {
    /// The JSON of each record.
    Lines(&'a [&'a str]),
    /// Rows that stand for their JSON, with what writes that of each column.
    Rows(&'a RecordBatch, &'a [Encoder<'a>]),
}

/// The JSON of a column's values, and where each starts. Values borrow from it.
pub(super) type JsonCells = OnceCell<(String, Vec<usize>)>;

pub(super) enum Columns<'a> {
    Arrays {
        rows: &'a RecordBatch,
        encoders: &'a [Encoder<'a>],
        json: &'a [JsonCells],
        row_type: Option<&'a ValueType>,
    },
    /// `values` has those of `names` for the first line, then for the second, and so on.
    Fields {
        lines: &'a [&'a str],
        names: &'a [String],
        values: Vec<Value<'a>>,
        /// For each of `names` that the filter steps into, the token of each line's value.
        nested: Vec<Option<Vec<u32>>>,
        tokens: Vec<Token<'a>>,
    },
}

impl<'a> Columns<'a> {
    /// Also gives the records.
    pub fn of(
        input: BatchInput<'a>,
        program: &'a Program,
        row_type: Option<&'a ValueType>,
        key_cache: &mut KeyCache<Option<usize>>,
        json: &'a [JsonCells],
        deferred: &[Cell<bool>],
    ) -> (Self, Vector<'a>) {
        let lines = match input {
            BatchInput::Lines(lines) => lines,
            BatchInput::Rows(rows, encoders) => {
                let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
                let members = names.zip((0..).map(Vector::Stored)).collect();
                return (Self::Arrays { rows, encoders, json, row_type }, Vector::Objects(Rc::new(members)));
            }
        };
        let Some(names) = &program.fields else {
            let parse = |(line, deferred): (&&'a str, &Cell<bool>)| {
                let mut reader = Reader::borrowing(line);
                let record = reader.value(None);
                deferred.set(record.is_err() || !reader.has_read_json());
                let mut record = record.unwrap_or_default();
                row_type.into_iter().for_each(|row_type| mark(&mut record, row_type, false));
                record
            };
            let records = Vec::from_iter(lines.iter().zip(deferred).map(parse));
            return (
                Self::Fields { lines, names: &[], values: Vec::new(), nested: Vec::new(), tokens: Vec::new() },
                records.into(),
            );
        };
        let mut values = vec![Value::Null; lines.len() * names.len()];
        let has_tokens = |name: &String| is_stepped_into(&program.tree, name) && of_column(row_type, name).is_none();
        let tokens_of = |name: &String| has_tokens(name).then(|| vec![nested::NULL; lines.len()]);
        let mut nested = Vec::from_iter(names.iter().map(tokens_of));
        let mut tokens = vec![Token::NULL];
        for (row, line) in lines.iter().enumerate() {
            let mut reader = Reader::borrowing(line);
            let read = reader.fields(names, key_cache, |reader, place| match &mut nested[place] {
                None => reader.field(&mut values[row * names.len() + place]),
                Some(_) if line.len() > LONGEST_NESTED => None,
                Some(own) => {
                    let token = tokens.len() as u32;
                    reader.note("", 1, &mut tokens).ok()?;
                    own[row] = token;
                    Some(())
                }
            });
            deferred[row].set(read.is_none() || !reader.has_read_json());
        }
        for (place, name) in names.iter().enumerate() {
            let Some(kind) = of_column(row_type, name) else { continue };
            values.iter_mut().skip(place).step_by(names.len()).for_each(|value| mark(value, kind, false));
        }
        (Self::Fields { lines, names, values, nested, tokens }, Vector::Records)
    }

    /// A field of [`Vector::Records`].
    pub fn field(&self, name: &str, rows: &[u32]) -> Vector<'a> {
        let Self::Fields { names, nested, .. } = self else { return Vector::NULL };
        let Some(place) = names.iter().position(|known| known == name) else { return Vector::NULL };
        nested[place].as_ref().map_or(Vector::Stored(place), |all| Vector::Tokens(take(all, rows).into()))
    }

    pub fn tokens(&self) -> &[Token<'a>] {
        if let Self::Fields { tokens, .. } = self { tokens } else { &[] }
    }

    /// One of [`Vector::Records`], built whole.
    pub fn record(&self, row: u32) -> Option<Value<'a>> {
        let Self::Fields { lines, .. } = self else { return None };
        Reader::borrowing(lines[row as usize]).whole().ok()
    }

    /// The column, unless its field says that its values mean more than their type does.
    fn plain(&self, place: usize) -> Option<&'a ArrayRef> {
        let Self::Arrays { rows, .. } = self else { return None };
        let mut notes = rows.schema_ref().field(place).metadata().keys();
        notes.all(|key| key == "PARQUET:field_id").then(|| rows.column(place))
    }

    /// `refuse` is called for a row whose value cannot be read, and gives what stands in for it.
    pub fn values(&self, place: usize, rows: &[u32], refuse: impl Fn(u32) -> Value<'a>) -> Vec<Value<'a>> {
        let (batch, encode, json, row_type) = match self {
            Self::Arrays { rows, encoders, json, row_type } => (rows, &encoders[place], &json[place], *row_type),
            Self::Fields { names, values, .. } => {
                return rows.iter().map(|&row| values[row as usize * names.len() + place].clone()).collect();
            }
        };
        let whole = |number: i64| Value::Number(Number::Int(number));
        match self.plain(place).map(|array| (array, array.data_type())) {
            Some((array, DataType::Int64)) => return each(array.as_primitive::<Int64Type>(), rows, whole),
            Some((array, DataType::Int32)) => {
                return each(array.as_primitive::<Int32Type>(), rows, |n| whole(n.into()));
            }
            Some((array, DataType::Boolean)) => return each(array.as_boolean(), rows, Value::Bool),
            Some((array, DataType::Utf8)) => return each(array.as_string::<i32>(), rows, Value::from),
            Some((array, DataType::Utf8View)) => return each(array.as_string_view(), rows, Value::from),
            _ => {}
        }
        let (text, starts) = json.get_or_init(|| {
            let mut text = Vec::new();
            let mut starts = vec![0];
            for row in 0..batch.num_rows() {
                encode(row, &mut text);
                starts.push(text.len());
            }
            (String::from_utf8(text).unwrap_or_default(), starts)
        });
        let is_time = batch.column(place).data_type().is_temporal();
        let parse = |row: usize| match text.get(starts[row]..starts[row + 1])? {
            // A time has nothing to escape.
            quoted if is_time && quoted.starts_with('"') => Some(quoted[1..quoted.len() - 1].into()),
            json => Reader::borrowing(json).whole().ok(),
        };
        let mut values = Vec::from_iter(rows.iter().map(|&row| parse(row as usize).unwrap_or_else(|| refuse(row))));
        if let Some(kind) = of_column(row_type, batch.schema_ref().field(place).name()) {
            values.iter_mut().for_each(|value| mark(value, kind, false));
        }
        values
    }

    /// How each timestamp is ordered beside a time. Only those between the nearest known on each side are printed. `None` for
    /// any other column or text.
    pub fn order_beside_time(&self, place: usize, rows: &[u32], time: &str) -> Option<Vec<Ordering>> {
        let Self::Arrays { encoders, .. } = self else { return None };
        let array = self.plain(place).filter(|array| matches!(array.data_type(), DataType::Timestamp(..)))?;
        let as_times = |own: &[u8]| Scalar::Text(own.into()).order_as_times(&Scalar::Text(time.as_bytes().into()));
        // Only a timestamp can be read beside itself, and only a date beside its midnight.
        as_times(time.as_bytes()).or_else(|| as_times(format!("{time}T00:00:00").as_bytes()))?;
        let data = array.to_data();
        let ticks = data.buffer::<i64>(0);
        let mut before = None;
        let mut after = None;
        let mut order = |row: usize| {
            if array.is_null(row) || before.is_some_and(|before| ticks[row] <= before) {
                return Some(Ordering::Less);
            }
            if after.is_some_and(|after| ticks[row] >= after) {
                return Some(Ordering::Greater);
            }
            let mut json = Vec::new();
            encoders[place](row, &mut json);
            let own = json.get(1..json.len() - 1)?;
            // Where their text tells the order, they are not read as times.
            let order = as_times(own).unwrap_or_else(|| own.cmp(time.as_bytes()));
            match order {
                Ordering::Less => before = Some(ticks[row]),
                Ordering::Greater => after = Some(ticks[row]),
                Ordering::Equal => {}
            }
            Some(order)
        };
        // Rows often come in the order of their times, and the last then decides for all.
        order(*rows.last()? as usize)?;
        rows.iter().map(|&row| order(row as usize)).collect()
    }

    pub fn is_numeric(&self, place: usize) -> bool {
        self.plain(place).is_some_and(|array| array.data_type().is_numeric())
    }

    /// Whether each has a value that is not null. `None` where only the values can tell.
    pub fn presence(&self, place: usize, rows: &[u32]) -> Option<Vec<bool>> {
        Some(match self.plain(place)?.logical_nulls() {
            Some(nulls) => rows.iter().map(|&row| nulls.is_valid(row as usize)).collect(),
            None => vec![true; rows.len()],
        })
    }

    /// Whether each is neither null nor false. `None` where only the values can tell.
    pub fn truths(&self, place: usize, rows: &[u32]) -> Option<Vec<bool>> {
        let kind = self.plain(place)?.data_type();
        (kind.is_primitive() || kind.is_string()).then(|| self.presence(place, rows))?
    }

    /// Gives `each` the strings and nulls of an array of strings, and returns whether it took them all. `None` for any
    /// other column.
    #[inline]
    pub fn each_text(
        &self,
        place: usize,
        rows: &[u32],
        mut each: impl FnMut(Option<&'a str>) -> Option<()>,
    ) -> Option<bool> {
        let array = self.plain(place)?;
        let mut rows = rows.iter().map(|&row| row as usize);
        if let Some(texts) = array.as_string_view_opt() {
            return Some(rows.all(|row| each(texts.is_valid(row).then(|| texts.value(row))).is_some()));
        }
        let texts = array.as_string_opt::<i32>()?;
        Some(rows.all(|row| each(texts.is_valid(row).then(|| texts.value(row))).is_some()))
    }

    /// `None` unless all are numbers with which jq computes as with these.
    pub fn numbers(&self, place: usize, rows: &[u32]) -> Option<Numbers> {
        if let Self::Fields { names, values, .. } = self {
            return Numbers::of(rows.iter().map(|&row| &values[row as usize * names.len() + place]));
        }
        let array = self.plain(place)?;
        if array
            .nulls()
            .is_some_and(|nulls| nulls.null_count() > 0 && rows.iter().any(|&row| nulls.is_null(row as usize)))
        {
            return None;
        }
        let floats = match *array.data_type() {
            DataType::Int64 => return Some(Numbers::Ints(gather::<Int64Type, _>(array, rows, i64::from).into())),
            DataType::Int32 => return Some(Numbers::Ints(gather::<Int32Type, _>(array, rows, i64::from).into())),
            DataType::Int16 => return Some(Numbers::Ints(gather::<Int16Type, _>(array, rows, i64::from).into())),
            DataType::Float64 => gather::<Float64Type, _>(array, rows, f64::from),
            DataType::Decimal128(_, scale) => {
                let digits = gather::<Decimal128Type, _>(array, rows, |digits| i64::try_from(digits).ok());
                return Decimals::new(digits.into_iter().collect::<Option<_>>()?, scale.into()).map(Numbers::Decimals);
            }
            _ => return None,
        };
        floats.iter().all(|float| float.is_finite()).then(|| Numbers::Floats(floats.into()))
    }
}

fn each<'a, A: ArrayAccessor>(array: A, rows: &[u32], value: impl Fn(A::Item) -> Value<'a>) -> Vec<Value<'a>> {
    let value = |row: usize| if array.is_null(row) { Value::Null } else { value(array.value(row)) };
    rows.iter().map(|&row| value(row as usize)).collect()
}

fn gather<T: ArrowPrimitiveType, N>(array: &ArrayRef, rows: &[u32], convert: impl Fn(T::Native) -> N) -> Vec<N> {
    let values = array.as_primitive::<T>().values();
    rows.iter().map(|&row| convert(values[row as usize])).collect()
}
