//! What a batch gives, as lines of JSON or as Arrow's arrays.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, NullArray, RecordBatch, StringArray,
    UInt32Array, new_null_array,
};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::interleave::interleave;
use mapjob_text::json::{Spelling, write_string};

use super::columns::Columns;
use super::decimals::Decimals;
use super::eval::{Batch, MOST_BYTES};
use super::numbers::{EXACT, Numbers};
use super::vector::Vector;
use crate::json::{write_member, write_result};
use crate::value::{Number, Value};

#[derive(Clone, Copy)]
pub enum Wanted<'w> {
    Lines,
    /// Typed rows for a writer that has these columns, where they stand for the same values as the lines.
    Rows(&'w RecordBatch),
    /// Only [`BatchResults::sources`].
    Sources,
}

#[derive(Default)]
pub struct BatchResults {
    /// For each result, the place of its record in the batch. Those of a deferred record do not count.
    pub sources: Vec<u32>,
    /// The places of the records that are left to [`Evaluator::run`](crate::Evaluator::run), in order.
    pub deferred: Vec<u32>,
    /// If it is set, no record is deferred, and there are no lines.
    pub rows: Option<RecordBatch>,
    /// Each result, with LF.
    pub lines: Vec<u8>,
    ends: Vec<usize>,
}

impl BatchResults {
    pub(super) fn deferring(count: usize) -> Self {
        Self { deferred: (0..count as u32).collect(), ..Self::default() }
    }

    pub(super) fn of<'a>(batch: &Batch<'_, 'a>, vector: Vector<'a>, sources: Vec<u32>, wanted: Wanted<'_>) -> Self {
        let deferred = || Vec::from_iter((0..).zip(batch.deferred).filter(|(_, is)| is.get()).map(|(row, _)| row));
        let mut results = Self { sources, ..Self::default() };
        if let Wanted::Rows(columns) = wanted {
            results.rows = rows(batch, &vector, &results.sources, columns).filter(|_| deferred().is_empty());
        }
        if results.rows.is_none() && !matches!(wanted, Wanted::Sources) {
            results.print(batch, vector);
        }
        Self { deferred: deferred(), ..results }
    }

    /// The results of a record, without their line ends.
    pub fn lines_of(&self, record: u32) -> impl Iterator<Item = &[u8]> {
        let first = self.sources.partition_point(|source| *source < record);
        let own = (first..self.sources.len()).take_while(move |&result| self.sources[result] == record);
        own.map(|result| {
            &self.lines[result.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[result] - 1]
        })
    }

    fn print<'a>(&mut self, batch: &Batch<'_, 'a>, vector: Vector<'a>) {
        let Self { sources, lines, ends, .. } = self;
        let mut print_each = |write: &dyn Fn(usize, &mut Vec<u8>) -> Option<()>| {
            for (position, &row) in sources.iter().enumerate() {
                let start = lines.len();
                if start > MOST_BYTES || write(position, lines).is_none() {
                    lines.truncate(start);
                    batch.defer(row);
                }
                lines.push(b'\n');
                ends.push(lines.len());
            }
        };
        match vector {
            Vector::Records => {
                print_each(&|position, line| write_result(&batch.columns.record(sources[position])?, line).ok())
            }
            // Each member has the text that comes before its value.
            Vector::Objects(members) if !members.is_empty() => {
                let member = |(place, (key, member)): (usize, &(&str, Vector<'a>))| {
                    let mut lead = vec![if place == 0 { b'{' } else { b',' }];
                    write_string(&mut lead, key.as_bytes(), Spelling::Jq);
                    lead.push(b':');
                    let values = match member {
                        Vector::Texts(_) => member.clone(),
                        others => Vector::Values(batch.values(others.clone(), sources)),
                    };
                    (lead, values)
                };
                let members = Vec::from_iter(members.iter().enumerate().map(member));
                print_each(&|position, line| {
                    for (lead, values) in &members {
                        line.extend_from_slice(lead);
                        match values {
                            Vector::Values(all) => write_member(&all[position], line).ok()?,
                            texts => write_member(&texts.text_at(position)?.into(), line).ok()?,
                        }
                    }
                    line.push(b'}');
                    Some(())
                });
            }
            others => {
                let values = batch.values(others, sources);
                print_each(&|position, line| write_result(&values[position], line).ok());
            }
        }
    }
}

fn rows<'a>(batch: &Batch<'_, 'a>, vector: &Vector<'a>, sources: &[u32], wanted: &RecordBatch) -> Option<RecordBatch> {
    let Vector::Objects(members) = vector else { return None };
    let column = |(name, member): &(&str, Vector<'a>)| {
        let kind = wanted.schema_ref().field_with_name(name).ok()?.data_type();
        let array: ArrayRef = match (member, &batch.columns) {
            (Vector::Stored(place), Columns::Arrays { rows, .. }) => {
                let field = rows.schema_ref().field(*place).clone().with_name(*name);
                let mut array = rows.column(*place).clone();
                if !sources.iter().copied().eq(0..array.len() as u32) {
                    array = arrow_select::take::take(&array, &UInt32Array::from(sources.to_vec()), None).ok()?;
                }
                return Some((field, array));
            }
            _ => computed(batch, member, sources, kind)?,
        };
        Some((Field::new(*name, array.data_type().clone(), true), array))
    };
    let (fields, arrays): (Vec<_>, Vec<_>) = members.iter().map(column).collect::<Option<_>>()?;
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).ok()
}

fn computed<'a>(batch: &Batch<'_, 'a>, vector: &Vector<'a>, rows: &[u32], wanted: &DataType) -> Option<ArrayRef> {
    let is_double = *wanted == DataType::Float64;
    let stored = if let Vector::Stored(place) = vector { batch.columns.numbers(*place, rows) } else { None };
    if let DataType::Decimal128(precision, scale) = *wanted
        && let Some(decimals) = decimals(vector, stored.as_ref(), rows.len())
    {
        let digits = decimals.at_scale(scale.try_into().ok()?)?;
        let most = 10_u64.checked_pow(precision.into()).unwrap_or(u64::MAX);
        let array = Decimal128Array::from_iter_values(digits.iter().map(|&digits| digits.into()));
        let array = array.with_precision_and_scale(precision, scale).ok()?;
        return digits.iter().all(|digits| digits.unsigned_abs() < most).then(|| Arc::new(array) as ArrayRef);
    }
    Some(match (vector, &stored) {
        (Vector::Ints(all), _) | (_, Some(Numbers::Ints(all))) if !is_double => {
            Arc::new(Int64Array::from(all.to_vec()))
        }
        (Vector::Floats(all) | Vector::Quotients(all), _) | (_, Some(Numbers::Floats(all))) if is_double => {
            Arc::new(Float64Array::from(all.to_vec()))
        }
        (Vector::Decimals(all), _) if is_double => {
            Arc::new(Float64Array::from(Numbers::Decimals(all.clone()).into_floats()?.to_vec()))
        }
        (Vector::Decimals(all), _) => Arc::new(Int64Array::from(all.at_scale(0)?.to_vec())),
        (Vector::Texts(all), _) => Arc::new(StringArray::clone(all)),
        (Vector::Bools(all), _) => Arc::new(BooleanArray::from(BooleanBuffer::collect_bool(all.len(), |at| all[at]))),
        (Vector::Mixed(mixed), _) => {
            let rows = mixed.part(rows);
            let [first, second] = [0, 1].map(|side| computed(batch, &mixed.sides[side], &rows[side], wanted));
            let mut sides = [first?, second?];
            let kind = sides[usize::from(sides[0].data_type().is_null())].data_type().clone();
            for side in sides.iter_mut().filter(|side| side.data_type().is_null()) {
                *side = new_null_array(&kind, side.len());
            }
            let place = |(&is_first, rank): (&bool, u32)| (usize::from(!is_first), rank as usize);
            let places = Vec::from_iter(mixed.is_first.iter().zip(mixed.ranks()).map(place));
            interleave(&[&sides[0], &sides[1]], &places).ok()?
        }
        _ => array_of(&batch.values(vector.clone(), rows), is_double)?,
    })
}

fn decimals(vector: &Vector<'_>, stored: Option<&Numbers>, count: usize) -> Option<Decimals> {
    match vector {
        Vector::Decimals(all) => Some(all.clone()),
        Vector::Ints(all) => Numbers::Ints(all.clone()).to_decimals(),
        Vector::Same(Value::Number(number)) => Numbers::repeated(&number.exact().into(), count)?.to_decimals(),
        _ => stored?.to_decimals(),
    }
}

/// `None` unless all are null or of one plain type.
fn array_of(values: &[Value<'_>], is_double: bool) -> Option<ArrayRef> {
    fn each<T>(values: &[Value<'_>], convert: impl Fn(&Value<'_>) -> Option<T>) -> Option<Vec<Option<T>>> {
        values.iter().map(|value| if value.is_null() { Some(None) } else { convert(value).map(Some) }).collect()
    }
    Some(match values.iter().find(|value| !value.is_null()) {
        None => Arc::new(NullArray::new(values.len())),
        Some(Value::Bool(_)) => {
            let truth = |value: &Value<'_>| if let Value::Bool(truth) = value { Some(*truth) } else { None };
            Arc::new(BooleanArray::from(each(values, truth)?))
        }
        Some(Value::Number(_)) if is_double => Arc::new(Float64Array::from(each(values, double)?)),
        Some(Value::Number(_)) => Arc::new(Int64Array::from(each(values, whole)?)),
        Some(_) => {
            let bytes: usize = values.iter().filter_map(Value::as_str).map(str::len).sum();
            let mut texts =
                StringBuilder::with_capacity(values.len(), Some(bytes).filter(|bytes| *bytes <= MOST_BYTES)?);
            for value in values {
                texts.append_option(if value.is_null() { None } else { Some(value.as_str()?) });
            }
            Arc::new(texts.finish())
        }
    })
}

/// `None` if the double would lose a digit, of which a writer takes note.
fn double(value: &Value<'_>) -> Option<f64> {
    let Value::Number(number) = value else { return None };
    let double = number.to_f64();
    let is_kept = match number {
        Number::Int(whole) => whole.unsigned_abs() < EXACT,
        Number::Float(_) => true,
        Number::Digits(digits) | Number::Exact(digits) if digits.len() <= 15 && !digits.contains(['e', 'E']) => true,
        Number::Digits(digits) | Number::Exact(digits) => {
            double.is_finite() && zmij::Buffer::new().format_finite(double) == &**digits
        }
    };
    (is_kept && double.is_finite()).then_some(double)
}

/// `None` unless jq would write it as this integer.
fn whole(value: &Value<'_>) -> Option<i64> {
    match value {
        Value::Number(Number::Int(whole)) => Some(*whole),
        Value::Number(Number::Exact(digits)) => digits.parse().ok(),
        Value::Number(Number::Float(float)) => Some(*float as i64)
            .filter(|whole| whole.unsigned_abs() < EXACT && (*whole as f64).to_bits() == float.to_bits()),
        _ => None,
    }
}
