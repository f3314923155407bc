//! The SQL type of a new column: its source's own where the server has that, and else one that holds every value.

use super::design::NewColumn;
use super::server::Server;
use crate::dialect::Engine;
use crate::mysql::JSON_TEXT;
use crate::sql_type::SqlType;
use crate::table::Column;

/// What InnoDB allows a key, and the most that a column of a fixed size takes of it.
const KEY_BYTES: usize = 3072;
const FIXED_BYTES: usize = 30;
/// In MySQL's DECIMAL.
const MOST_DIGITS: u32 = 65;
const MOST_PLACES: u32 = 30;

/// The types of the columns, of which those at the places of `key` are the primary key.
pub(super) fn of_columns(server: &Server, columns: &[&NewColumn], key: &[usize]) -> Vec<String> {
    let sql = |(at, column): (usize, &&NewColumn)| match server.engine {
        Engine::Postgres => postgres(server, column, key.contains(&at)),
        Engine::MySql => mysql(server, column),
    };
    let mut types: Vec<_> = columns.iter().enumerate().map(sql).collect();
    if server.engine == Engine::MySql {
        bound_key(server, columns, key, &mut types);
    }
    types
}

fn own(column: &NewColumn, engine: Engine) -> Option<&Column> {
    column.source.as_ref().filter(|(own, _)| *own == engine).map(|(_, column)| column)
}

/// What stands in the parentheses of its source's type, if that is one of `names`.
fn size<'a>(column: &'a NewColumn, names: &[&str]) -> Option<&'a str> {
    let (name, rest) = column.source.as_ref()?.1.declared.split_once('(')?;
    Some(rest.split_once(')')?.0).filter(|_| names.contains(&name))
}

/// The precision and scale of a decimal that has them.
fn digits(column: &NewColumn) -> Option<(u32, u32)> {
    if let SqlType::Decimal(Some((precision, scale))) = column.kind {
        return Some((precision.into(), scale.unsigned_abs().into()));
    }
    let (precision, scale) = size(column, &["numeric", "decimal"])?.split_once(',')?;
    Some((precision.parse().ok()?, scale.parse().ok()?)).filter(|(precision, scale)| scale <= precision)
}

fn postgres(server: &Server, column: &NewColumn, is_key: bool) -> String {
    // A domain that the server lacks gives way to the type under it.
    let mut names = own(column, Engine::Postgres).into_iter().flat_map(|own| [&own.declared, &own.stage_type]);
    let name = match (names.find(|name| server.known.contains(*name)), &column.kind) {
        (Some(name), _) => name.clone(),
        // Documents of the type `json` cannot be compared.
        (None, SqlType::Json) if is_key => "text".into(),
        (None, kind) => postgres_for(kind, digits(column)),
    };
    let is_nested = matches!(column.kind, SqlType::Array { nested: true, .. }) && name.ends_with("[]");
    if is_nested { name + "[]" } else { name }
}

fn postgres_for(kind: &SqlType, digits: Option<(u32, u32)>) -> String {
    String::from(match kind {
        SqlType::Bool => "boolean",
        SqlType::Int16 => "smallint",
        SqlType::Int32 => "integer",
        SqlType::Int64 => "bigint",
        SqlType::UInt64 => "numeric(20,0)",
        SqlType::Float32 => "real",
        SqlType::Float64 => "double precision",
        SqlType::Decimal(own) => {
            let digits = digits.or(own.map(|(precision, scale)| (precision.into(), scale.unsigned_abs().into())));
            return digits.map_or("numeric".into(), |(precision, scale)| format!("numeric({precision},{scale})"));
        }
        SqlType::Date => "date",
        SqlType::Time => "time",
        SqlType::Timestamp => "timestamp",
        SqlType::TimestampTz => "timestamptz",
        SqlType::Duration => "interval",
        SqlType::Bytes => "bytea",
        // `jsonb` would drop one of two equal keys.
        SqlType::Json => "json",
        SqlType::Uuid => "uuid",
        SqlType::Text | SqlType::Token => "text",
        SqlType::Array { element, .. } => return postgres_for(element, None) + "[]",
    })
}

fn mysql(server: &Server, column: &NewColumn) -> String {
    let exact = server.exact_collation();
    if let Some(own) = own(column, Engine::MySql).filter(|own| is_portable(server, own)) {
        return match &own.collation {
            _ if own.kind != SqlType::Text => own.declared.clone(),
            known if server.known.contains(known) => format!("{} COLLATE {known}", own.declared),
            _ => format!("{} COLLATE {exact}", own.declared),
        };
    }
    let decimal = digits(column).filter(|&(precision, scale)| precision <= MOST_DIGITS && scale <= MOST_PLACES);
    String::from(match (&column.kind, decimal) {
        (SqlType::Bool, _) => "boolean",
        (SqlType::Int16, _) => "smallint",
        (SqlType::Int32, _) => "int",
        (SqlType::Int64, _) => "bigint",
        (SqlType::UInt64, _) => "bigint unsigned",
        (SqlType::Float32, _) => "float",
        (SqlType::Float64, _) => "double",
        (SqlType::Decimal(_), Some((precision, scale))) => return format!("decimal({precision},{scale})"),
        (SqlType::Date, _) => "date",
        (SqlType::Time, _) => "time(6)",
        // TIMESTAMP has only the years 1970 to 2038.
        (SqlType::Timestamp | SqlType::TimestampTz, _) => "datetime(6)",
        (SqlType::Bytes, _) => "longblob",
        (SqlType::Uuid, _) => "char(36) COLLATE utf8mb4_bin",
        (SqlType::Json | SqlType::Array { .. }, _) if server.is_mariadb => "json",
        (SqlType::Json | SqlType::Array { .. }, _) => return format!("longtext COLLATE {exact} COMMENT '{JSON_TEXT}'"),
        (SqlType::Decimal(_) | SqlType::Duration | SqlType::Text | SqlType::Token, _) => {
            return format!("longtext COLLATE {exact}");
        }
    })
}

/// Whether a type of MySQL or MariaDB means the same on this one of the two.
fn is_portable(server: &Server, own: &Column) -> bool {
    match own.kind {
        // The catalog shows a label's character as `?` if UTF-8 takes four bytes for it.
        _ if own.declared.is_empty() || own.declared.contains('?') => false,
        SqlType::Json => own.declared == "json",
        SqlType::Uuid | SqlType::Token => server.is_mariadb,
        _ => true,
    }
}

/// Gives a length to the text and bytes of a key. A key on their starts would take two that start alike for one.
fn bound_key(server: &Server, columns: &[&NewColumn], key: &[usize], types: &mut [String]) {
    let width = |at: usize| if columns[at].kind == SqlType::Bytes { 1 } else { 4 };
    let length = |at: usize| {
        let names = ["character varying", "character", "varchar", "char", "varbinary", "binary"];
        size(columns[at], &names).and_then(|length| length.parse::<usize>().ok())
    };
    let is_unbounded = |at: &usize| {
        let name = types[*at].split(' ').next().unwrap_or_default();
        name.ends_with("text") || name.ends_with("blob") || name == "json"
    };
    let (mut unbounded, bounded): (Vec<_>, Vec<_>) = key.iter().copied().partition(is_unbounded);
    let bytes = |at: usize| match columns[at].kind {
        SqlType::Uuid => 36 * 4,
        _ => length(at).map_or(FIXED_BYTES, |length| length * width(at)),
    };
    let mut left = KEY_BYTES.saturating_sub(bounded.into_iter().map(bytes).sum());
    // The shortest come first, and leave what they do not need to the others.
    unbounded.sort_by_key(|&at| length(at).unwrap_or(usize::MAX));
    for (done, &at) in unbounded.iter().enumerate() {
        let share = left / (unbounded.len() - done) / width(at);
        let length = length(at).map_or(share, |length| length.min(share));
        left -= length * width(at);
        types[at] = match columns[at].kind {
            SqlType::Bytes => format!("varbinary({length})"),
            _ => format!("varchar({length}) COLLATE {}", server.exact_collation()),
        };
    }
}
