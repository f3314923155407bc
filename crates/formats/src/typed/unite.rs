//! The columns of several files together, by name.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mapjob_model::{Error, InputColumns, Reason, Result, clip_end};

use super::convert::{decimal_places, map_of, plain, unit_of};
use crate::error::corrupt;
use crate::marks::extension;
use crate::schema::ColumnType;
use crate::{FileColumns, read_arrow_stream, write_arrow_stream};

const MAX_COLUMNS: usize = 10_000;

/// Takes the files in the input's order.
#[derive(Default)]
pub struct Union {
    /// Whether the columns get one type each, or only their names count.
    has_types: bool,
    /// The columns that paths give, which any two files share.
    added: Vec<String>,
    /// Each with the file that last changed it.
    columns: Vec<(Field, Arc<str>)>,
    /// By name in lower case, and without spaces around it.
    places: HashMap<String, Vec<usize>>,
    first: Option<(SchemaRef, Arc<str>)>,
    /// How the first file that differs does so.
    difference: Option<String>,
    is_unrelated: bool,
    /// The columns of the first file that has no rows. Writers guess the types of such a file, so it decides nothing.
    without_rows: Option<SchemaRef>,
}

impl Union {
    pub fn new(has_types: bool, added: Vec<String>) -> Self {
        Self { has_types, added, ..Self::default() }
    }

    pub fn add(&mut self, name: &str, FileColumns { schema, has_rows, .. }: FileColumns) -> Result<()> {
        if !has_rows {
            self.without_rows.get_or_insert(schema);
            return Ok(());
        }
        let file: Arc<str> = name.into();
        if let Some((first, first_name)) = &self.first {
            let is_alike = |(a, b): (&Arc<Field>, &Arc<Field>)| a.name() == b.name() && (!self.has_types || a == b);
            let (ours, theirs) = (first.fields(), schema.fields());
            if self.is_unrelated || ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_alike) {
                return Ok(());
            }
            let mut own = theirs.iter().filter(|field| !self.added.contains(field.name())).peekable();
            if own.peek().is_some() && own.all(|field| !self.places.contains_key(&field.name().trim().to_lowercase())) {
                self.difference = Some(format!("{first_name} and {name} have no column in common"));
                self.is_unrelated = true;
                return Ok(());
            }
            self.difference.get_or_insert_with(|| format!("{first_name} and {name} {}", difference(ours, theirs)));
        }
        self.first.get_or_insert_with(|| (schema.clone(), file.clone()));
        schema.fields().iter().try_for_each(|field| self.add_column(plain(field), &schema, &file))?;
        if self.columns.len() > MAX_COLUMNS && self.difference.is_some() {
            let message =
                format!("the input files have more than {MAX_COLUMNS} columns together; list the `columns` to read");
            return Err(Error::new(Reason::LimitExceeded, message));
        }
        Ok(())
    }

    /// Takes the columns that [`Self::so_far`] gave for earlier runs, before any file.
    pub fn add_earlier(&mut self, earlier: &InputColumns) -> Result<()> {
        let Some(schema) = united_schema(earlier)?.filter(|_| earlier.united_types.is_some() || !self.has_types) else {
            return Ok(());
        };
        self.add("the input of earlier runs", FileColumns { schema, has_rows: true, row_groups: 0, ruled_out: 0 })
    }

    /// The columns that parts get from the files taken so far, whether or not those differ.
    pub fn so_far(&self) -> Result<InputColumns> {
        let fields: Fields = match (&self.first, &self.difference) {
            (None, _) => return Ok(InputColumns::default()),
            (Some((first, _)), None) => first.fields().clone(),
            (Some(_), Some(_)) => {
                let mut fields: Vec<_> = self.columns.iter().map(|(field, _)| field.clone()).collect();
                fields.sort_by_key(|field| self.added.contains(field.name()));
                fields.into()
            }
        };
        self.encode(fields)
    }

    /// The columns of one table for all files, even if they have no rows.
    pub fn of_one_table(&self) -> Result<InputColumns> {
        if let Some(difference) = self.difference.as_ref().filter(|_| self.is_unrelated) {
            return Err(corrupt(format!("{difference}. Narrow `paths`, or declare `output.database.schema`")));
        }
        match (&self.first, &self.without_rows) {
            (None, Some(only)) => self.encode(only.fields().clone()),
            _ => self.so_far(),
        }
    }

    fn encode(&self, fields: Fields) -> Result<InputColumns> {
        let mut columns = InputColumns {
            united: fields.iter().map(|field| field.name().clone()).collect(),
            ..InputColumns::default()
        };
        if self.has_types {
            let mut stream = Vec::new();
            write_arrow_stream(&[RecordBatch::new_empty(Arc::new(Schema::new(fields)))], &mut stream)?;
            columns.united_types = Some(STANDARD.encode(stream));
        }
        Ok(columns)
    }

    fn add_column(&mut self, new: Field, of: &Schema, file: &Arc<str>) -> Result<()> {
        let alike = self.places.entry(new.name().trim().to_lowercase()).or_default();
        let name = clip_end(new.name(), 100);
        let Some(&place) = alike.iter().find(|&&place| self.columns[place].0.name() == new.name()) else {
            let mut others = alike.iter().map(|&place| &self.columns[place]);
            if let Some((known, other)) = others.find(|(known, _)| of.fields().find(known.name()).is_none()) {
                return Err(corrupt(format!(
                    "{other} has a column {:?} and {file} has {name:?}, which may be the same. Rename \
                     one in a mapper, and declare the output's `schema`",
                    clip_end(known.name(), 100)
                )));
            }
            alike.push(self.columns.len());
            self.columns.push((new, file.clone()));
            return Ok(());
        };
        let (known, other) = &self.columns[place];
        match widen(known, &new) {
            _ if !self.has_types => {}
            Some(wide) if wide == *known => {}
            Some(wide) => self.columns[place] = (wide, file.clone()),
            None => {
                let [known, new] = [known, &new].map(|field| format!("{} {}", field.data_type(), extension(field)));
                let of_folder =
                    if self.added.iter().any(|added| added == name) { " (a folder gives a string)" } else { "" };
                return Err(corrupt(format!(
                    "column {name:?} is {} in {other} and {} in {file}{of_folder}, and no type holds both. Leave it out of \
                     `columns`, or declare the output's `schema`",
                    clip_end(known.trim(), 200),
                    clip_end(new.trim(), 200)
                )));
            }
        }
        Ok(())
    }

    /// Puts the columns into `planned` if the files may differ in them. The note tells of a difference.
    pub fn finish(&self, planned: &mut InputColumns) -> Result<Option<String>> {
        if let Some(difference) = self.difference.as_ref().filter(|_| self.is_unrelated) {
            return Ok(Some(format!(
                "{difference}, so the files are not united, and each part has the columns of its own"
            )));
        }
        let united = match (&self.first, &self.without_rows) {
            (None, Some(only)) => self.encode(only.fields().clone())?,
            (_, None) if self.difference.is_none() => return Ok(None),
            _ => self.so_far()?,
        };
        *planned = InputColumns { folders: std::mem::take(&mut planned.folders), ..united };
        Ok(self
            .difference
            .as_ref()
            .map(|difference| format!("{difference}. The columns of all files are united by name")))
    }
}

/// The united columns with their types, if there are any.
pub(super) fn united_schema(planned: &InputColumns) -> Result<Option<SchemaRef>> {
    let strings: Fields = planned.united.iter().map(|name| Field::new(name, DataType::Utf8, true)).collect();
    match &planned.united_types {
        Some(types) => decode_schema(types).map(Some),
        None => Ok((!strings.is_empty()).then(|| Arc::new(Schema::new(strings)))),
    }
}

/// Reads [`InputColumns::united_types`].
pub(crate) fn decode_schema(encoded: &str) -> Result<SchemaRef> {
    let damaged = || Error::new(Reason::LedgerUnreadable, "the plan's columns are damaged; choose a new output");
    Ok(read_arrow_stream(&STANDARD.decode(encoded).map_err(|_| damaged())?).map_err(|_| damaged())?[0].schema())
}

/// Words that follow the names of two files.
fn difference(ours: &Fields, theirs: &Fields) -> String {
    let kind = |name: &str, fields: &Fields| fields.find(name).map(|(_, field)| plain(field).data_type().clone());
    let mut names = ours.iter().chain(theirs).map(|field| field.name());
    let Some(name) = names.find(|name| kind(name, ours) != kind(name, theirs)) else {
        return "store their columns in different ways".into();
    };
    let [ours, theirs] =
        [ours, theirs].map(|fields| kind(name, fields).map_or("absent".into(), |kind| kind.to_string()));
    format!("differ, first in column {:?} ({}, {})", clip_end(name, 100), clip_end(&ours, 100), clip_end(&theirs, 100))
}

/// A field that holds the values of two plain ones.
pub(super) fn widen(one: &Field, other: &Field) -> Option<Field> {
    use DataType::{Duration, FixedSizeList, List, Map, Null, Struct, Time32, Time64, Timestamp};
    let (a, b) = (one.data_type(), other.data_type());
    let finer = if unit_of(a).map(decimal_places) >= unit_of(b).map(decimal_places) { a } else { b };
    let stored = match (a, b) {
        (_, Null) => a.clone(),
        (Null, _) => return Some(other.clone()),
        _ if extension(one) != extension(other) => return None,
        _ if a == b => a.clone(),
        (FixedSizeList(x, m), FixedSizeList(y, n)) if m == n => FixedSizeList(Arc::new(widen(x, y)?), *m),
        (List(x) | FixedSizeList(x, _), List(y) | FixedSizeList(y, _)) => List(Arc::new(widen(x, y)?)),
        (Struct(ours), Struct(theirs)) => {
            let shared = ours.iter().map(|field| match theirs.find(field.name()) {
                Some((_, same)) => widen(field, same).map(Arc::new),
                None => Some(field.clone()),
            });
            let new = theirs.iter().filter(|field| ours.find(field.name()).is_none()).cloned().map(Some);
            Struct(shared.chain(new).collect::<Option<_>>()?)
        }
        (Map(x, _), Map(y, _)) => match (x.data_type(), y.data_type()) {
            (Struct(x), Struct(y)) => map_of(widen(&x[0], &y[0])?, widen(&x[1], &y[1])?),
            _ => return None,
        },
        (Timestamp(_, x), Timestamp(_, y)) if x == y => finer.clone(),
        (Timestamp(_, Some(_)), Timestamp(_, Some(_))) => Timestamp(unit_of(finer)?, Some("UTC".into())),
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) | (Duration(_), Duration(_)) => finer.clone(),
        _ => widen_numbers(ColumnType::of_numbers(a)?, ColumnType::of_numbers(b)?)?.field("").data_type().clone(),
    };
    Some(one.clone().with_data_type(stored))
}

/// An integer beside a float becomes a float64, and one that it would round fails its split.
fn widen_numbers(a: ColumnType, b: ColumnType) -> Option<ColumnType> {
    // The digits before and after the point.
    let digits = |kind: &ColumnType| match *kind {
        ColumnType::Int(bits) => Some(((1_u128 << (bits - 1)).ilog10() as u8 + 1, 0)),
        ColumnType::Uint(bits) => Some(((1_u128 << bits).ilog10() as u8 + 1, 0)),
        ColumnType::Decimal { precision, scale } => Some((precision.checked_sub(scale)?, scale)),
        _ => None,
    };
    Some(match (&a, &b) {
        (ColumnType::Int(x), ColumnType::Int(y)) => ColumnType::Int(*x.max(y)),
        (ColumnType::Uint(x), ColumnType::Uint(y)) => ColumnType::Uint(*x.max(y)),
        (ColumnType::Int(x), ColumnType::Uint(y @ ..64)) | (ColumnType::Uint(y @ ..64), ColumnType::Int(x)) => {
            ColumnType::Int((*x).max(2 * y))
        }
        (ColumnType::Float32 | ColumnType::Float64, rest) | (rest, ColumnType::Float32 | ColumnType::Float64) => {
            (!matches!(rest, ColumnType::Decimal { .. })).then_some(ColumnType::Float64)?
        }
        _ => {
            let (x, y) = digits(&a).zip(digits(&b))?;
            let (precision, scale) = (x.0.max(y.0) + x.1.max(y.1), x.1.max(y.1));
            (precision <= ColumnType::MAX_PRECISION).then_some(ColumnType::Decimal { precision, scale })?
        }
    })
}
