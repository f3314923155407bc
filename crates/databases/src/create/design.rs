//! The columns and the key that a job's records will have, as far as that is known before any is mapped.

use arrow_schema::{DataType, Field, Fields};
use mapjob_formats::Mark;

use crate::dialect::Engine;
use crate::sql_type::SqlType;
use crate::table::Column;

#[derive(Clone, Debug, Default)]
pub struct TableDesign {
    pub(crate) columns: Vec<NewColumn>,
    /// The names of the primary key's columns, while all of them are there.
    pub(crate) key: Vec<String>,
    /// Columns that a mapper chooses and the input lacks. They have no type, so the table must have them already.
    pub(crate) untyped: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct NewColumn {
    pub name: String,
    pub kind: SqlType,
    /// The column of a table or query that it copies.
    pub source: Option<(Engine, Column)>,
}

impl NewColumn {
    /// Its source, if that is of this engine.
    pub fn source_in(&self, engine: Engine) -> Option<&Column> {
        self.source.as_ref().filter(|(own, _)| *own == engine).map(|(_, column)| column)
    }

    /// What stands in the parentheses of its source's type, if that is one of `names`.
    pub fn size(&self, names: &[&str]) -> Option<&str> {
        let (name, rest) = self.source.as_ref()?.1.declared.split_once('(')?;
        Some(rest.split_once(')')?.0).filter(|_| names.contains(&name))
    }

    /// The precision and scale of a decimal that has them.
    pub fn digits(&self) -> Option<(u32, u32)> {
        if let SqlType::Decimal(Some((precision, scale))) = self.kind {
            return Some((precision.into(), scale.unsigned_abs().into()));
        }
        let (precision, scale) = self.size(&["numeric", "decimal"])?.split_once(',')?;
        Some((precision.parse().ok()?, scale.parse().ok()?)).filter(|(precision, scale)| scale <= precision)
    }
}

impl TableDesign {
    pub fn of_fields(fields: &Fields) -> Self {
        let column = |field: &Field| NewColumn { name: field.name().clone(), kind: kind_of(field), source: None };
        Self { columns: fields.iter().map(|field| column(field)).collect(), ..Self::default() }
    }

    pub(crate) fn of_source(engine: Engine, columns: Vec<Column>, key: Vec<String>) -> Self {
        let copy = |column: Column| NewColumn {
            name: column.name.clone(),
            kind: column.kind.clone(),
            source: Some((engine, column)),
        };
        Self { columns: columns.into_iter().map(copy).collect(), key, untyped: Vec::new() }.with_whole_key()
    }

    /// Each pair is a new name, and the column that gets it.
    #[must_use]
    pub fn keeping(self, pairs: &[(String, String)]) -> Self {
        let mut kept = Self::default();
        for (name, old) in pairs {
            match self.column(old) {
                Some(column) => kept.columns.push(NewColumn { name: name.clone(), ..column.clone() }),
                None => kept.untyped.push(name.clone()),
            }
        }
        let renamed = |part: &String| Some(pairs.iter().find(|(_, old)| old == part)?.0.clone());
        kept.key = self.key.iter().map(renamed).collect::<Option<_>>().unwrap_or_default();
        kept
    }

    #[must_use]
    pub fn deleting(mut self, names: &[String]) -> Self {
        self.columns.retain(|column| !names.contains(&column.name));
        self.untyped.retain(|name| !names.contains(name));
        self.with_whole_key()
    }

    #[must_use]
    pub fn without_key(self) -> Self {
        Self { key: Vec::new(), ..self }
    }

    #[must_use]
    pub fn with_key_of(self, other: Self) -> Self {
        Self { key: other.key, ..self }.with_whole_key()
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn names(&self) -> Vec<&str> {
        self.columns.iter().map(|column| column.name.as_str()).collect()
    }

    pub(crate) fn column(&self, name: &str) -> Option<&NewColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// A part of a key is no key.
    fn with_whole_key(self) -> Self {
        if self.key.iter().all(|name| self.column(name).is_some()) { self } else { self.without_key() }
    }
}

fn kind_of(field: &Field) -> SqlType {
    use DataType::*;
    match (field.data_type(), Mark::of(field)) {
        (Dictionary(_, values), _) => kind_of(&field.clone().with_data_type(DataType::clone(values))),
        (_, Some(Mark::Uuid)) => SqlType::Uuid,
        (_, Some(Mark::Json)) | (Struct(_) | Map(..), _) => SqlType::Json,
        (_, Some(Mark::Interval)) | (Duration(_), _) => SqlType::Duration,
        (_, Some(Mark::Int96)) | (Timestamp(_, None), _) => SqlType::Timestamp,
        (_, Some(Mark::Int96Utc)) | (Timestamp(_, Some(_)), _) => SqlType::TimestampTz,
        (_, Some(Mark::Bool8)) | (Boolean, _) => SqlType::Bool,
        (Int8 | Int16 | UInt8, _) => SqlType::Int16,
        (Int32 | UInt16, _) => SqlType::Int32,
        (Int64 | UInt32, _) => SqlType::Int64,
        (UInt64, _) => SqlType::UInt64,
        (Float16 | Float32, _) => SqlType::Float32,
        (Float64, _) => SqlType::Float64,
        (&Decimal32(digits, scale) | &Decimal64(digits, scale), _)
        | (&Decimal128(digits, scale) | &Decimal256(digits, scale), _) => {
            SqlType::Decimal(u8::try_from(scale).is_ok_and(|places| places <= digits).then_some((digits, scale)))
        }
        (Date32 | Date64, _) => SqlType::Date,
        (Time32(_) | Time64(_), _) => SqlType::Time,
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => SqlType::Bytes,
        // The lists in a list may differ in length, which those of an array may not.
        (List(item) | LargeList(item) | FixedSizeList(item, _), _) => match kind_of(item) {
            SqlType::Json | SqlType::Array { .. } => SqlType::Json,
            element => SqlType::Array { element: Box::new(element), nested: false },
        },
        _ => SqlType::Text,
    }
}
