//! The kind of a column, from what the server says of a result.

use mysql_async::consts::{ColumnFlags, ColumnType};

use super::dialect::MYSQL;
use crate::sql_type::SqlType;
use crate::table::{Column, Form};
use crate::values::{Declared, Limit};

pub(super) const BINARY_CHARACTER_SET: u16 = 63;

pub(super) fn column(field: &mysql_async::Column) -> Column {
    use ColumnType::*;
    let unsigned = field.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let (kind, cast) = match field.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_YEAR => (SqlType::Int16, ""),
        MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 => (SqlType::Int32, ""),
        MYSQL_TYPE_LONG if !unsigned => (SqlType::Int32, ""),
        MYSQL_TYPE_LONGLONG if unsigned => (SqlType::UInt64, ""),
        MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG => (SqlType::Int64, ""),
        MYSQL_TYPE_BIT => (SqlType::UInt64, " + 0"),
        // The server prints only six digits of a FLOAT, but all of a DOUBLE.
        MYSQL_TYPE_FLOAT => (SqlType::Float32, " + 0e0"),
        MYSQL_TYPE_DOUBLE => (SqlType::Float64, ""),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            let marks = i64::from(!unsigned) + i64::from(field.decimals() > 0);
            (SqlType::decimal(i64::from(field.column_length()) - marks, field.decimals().into()), "")
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => (SqlType::Date, ""),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => (SqlType::Timestamp, ""),
        MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => (SqlType::TimestampTz, ""),
        // It runs to 838 hours either side of zero, so it is no time of day.
        MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => (SqlType::Duration, ""),
        MYSQL_TYPE_NULL => (SqlType::Token, ""),
        MYSQL_TYPE_JSON => (SqlType::Json, ""),
        _ if field.character_set() == BINARY_CHARACTER_SET => (SqlType::Bytes, ""),
        _ => (SqlType::Text, ""),
    };
    // An ENUM sorts by position but compares by spelling, and a float does not equal its own text.
    let orderable = cast.is_empty()
        && !matches!(kind, SqlType::Float64 | SqlType::Json)
        && !field.flags().intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG)
        && field.column_type() != MYSQL_TYPE_GEOMETRY;
    let name = field.name_str().into_owned();
    let form = if cast.is_empty() { Form::AsIs } else { Form::Suffix(cast) };
    Column { form, orderable, declared: declared(field), ..Column::new(name.clone(), MYSQL.identifier(&name), kind) }
}

/// The type that the server gives the column of a result. The labels of an ENUM, and the collation, are not told.
fn declared(field: &mysql_async::Column) -> String {
    use ColumnType::*;
    /// Longer text is given no length, since the lengths of a row's columns may add up to only 65,535 bytes.
    const LONGEST: u32 = 255;
    let is_unsigned = field.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let number = |name: &str| format!("{name}{}", if is_unsigned { " unsigned" } else { "" });
    let length = field.column_length();
    let decimals = u32::from(field.decimals());
    let is_binary = field.character_set() == BINARY_CHARACTER_SET;
    match field.column_type() {
        MYSQL_TYPE_TINY => number("tinyint"),
        MYSQL_TYPE_SHORT => number("smallint"),
        MYSQL_TYPE_INT24 => number("mediumint"),
        MYSQL_TYPE_LONG => number("int"),
        MYSQL_TYPE_LONGLONG => number("bigint"),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            let digits = length.saturating_sub(u32::from(!is_unsigned) + u32::from(decimals > 0));
            format!("decimal({},{decimals})", digits.clamp(decimals.clamp(1, 65), 65))
        }
        MYSQL_TYPE_YEAR => "year".into(),
        MYSQL_TYPE_BIT => format!("bit({length})"),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => format!("datetime({})", decimals.min(6)),
        MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => format!("timestamp({})", decimals.min(6)),
        MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => format!("time({})", decimals.min(6)),
        MYSQL_TYPE_JSON => "json".into(),
        MYSQL_TYPE_GEOMETRY => "geometry".into(),
        MYSQL_TYPE_STRING | MYSQL_TYPE_VAR_STRING if is_binary && length <= LONGEST => format!("varbinary({length})"),
        MYSQL_TYPE_STRING | MYSQL_TYPE_VAR_STRING if !is_binary && length / 4 <= LONGEST => {
            format!("varchar({})", length / 4)
        }
        _ => String::new(),
    }
}

/// For a type as the catalog prints it.
pub(super) fn limit(declared: &str) -> Limit {
    let Declared { name, inside, size, scale } = Declared::parse(declared);
    match name {
        "decimal" => scale.map_or(Limit::None, Limit::Scale),
        "float" => scale.map_or(Limit::Float32, Limit::Scale),
        "double" => scale.map_or(Limit::Float64, Limit::Scale),
        "datetime" | "timestamp" => Limit::Fraction(size.unwrap_or(0)),
        "time" => Limit::MySqlTime(size.unwrap_or(0)),
        "varchar" => size.map_or(Limit::None, Limit::Length),
        "char" => size.map_or(Limit::None, Limit::FixedLength),
        "tinytext" => Limit::Size(255),
        "text" => Limit::Size(65_535),
        "mediumtext" => Limit::Size(16_777_215),
        "binary" => size.map_or(Limit::None, Limit::Padded),
        "year" => Limit::Year,
        "bit" => Limit::Bits,
        "json" => Limit::BinaryNumbers,
        "enum" | "set" => {
            let labels = inside.trim_matches('\'').split("','").filter(|label| label.parse::<i128>().is_ok());
            Limit::Labels(labels.map(String::from).collect())
        }
        _ => Limit::None,
    }
}
