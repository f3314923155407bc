//! The names and types that MySQL and MariaDB give a new table.

use async_trait::async_trait;

use super::catalog::JSON_TEXT;
use super::dialect::{MYSQL, MySql};
use crate::adapter::Creating;
use crate::create::NewColumn;
use crate::failure::Outcome;
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::{Column, QualifiedName};

/// What InnoDB allows a key, and the most that a column of a fixed size takes of it.
const KEY_BYTES: usize = 3072;
const FIXED_BYTES: usize = 30;
/// In MySQL's DECIMAL.
const MOST_DIGITS: u32 = 65;
const MOST_PLACES: u32 = 30;

#[async_trait]
impl Creating for MySql {
    async fn name_to_be(
        &self,
        session: &mut Session,
        schema: Option<(String, bool)>,
        (table, _): (String, bool),
    ) -> Outcome<Option<QualifiedName>> {
        let sql = format!(
            "SELECT schema_name, @@lower_case_table_names = 1 FROM information_schema.schemata WHERE schema_name = {}",
            schema.map_or("DATABASE()".into(), |(schema, _)| MYSQL.literal(&schema))
        );
        let found = session.first(&sql).await?;
        Ok(found.map(|found| (found.text(0).into(), if found.flag(1) { table.to_lowercase() } else { table })))
    }

    async fn column_types(&self, session: &mut Session, columns: &[&NewColumn], key: &[usize]) -> Outcome<Vec<String>> {
        let query = |names: &str| {
            format!("SELECT collation_name FROM information_schema.collations WHERE collation_name IN ({names})")
        };
        let names = columns.iter().filter_map(|column| Some(&column.source_in(MYSQL)?.collation)).collect();
        let known = session.known(names, query).await?;
        let is_mariadb = session.first("SELECT version()").await?.is_some_and(|row| row.text(0).contains("MariaDB"));
        let exact_collation = if is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
        let server = Server { is_mariadb, known, exact_collation };
        let mut types: Vec<_> = columns.iter().map(|column| column_type(&server, column)).collect();
        bound_key(&server, columns, key, &mut types);
        // A TIMESTAMP may be NOT NULL unless it is told otherwise.
        (0..types.len()).filter(|at| !key.contains(at)).for_each(|at| types[at] += " NULL");
        Ok(types)
    }
}

struct Server {
    is_mariadb: bool,
    /// The collations of the input that it has too.
    known: Vec<String>,
    /// The one under which no two different texts are equal. `utf8mb4_bin` ignores spaces at the end.
    exact_collation: &'static str,
}

fn column_type(server: &Server, column: &NewColumn) -> String {
    let exact = server.exact_collation;
    if let Some(own) = column.source_in(MYSQL).filter(|own| is_portable(server, own)) {
        return match &own.collation {
            _ if own.kind != SqlType::Text => own.declared.clone(),
            known if server.known.contains(known) => format!("{} COLLATE {known}", own.declared),
            _ => format!("{} COLLATE {exact}", own.declared),
        };
    }
    let decimal = column.digits().filter(|&(precision, scale)| precision <= MOST_DIGITS && scale <= MOST_PLACES);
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
        columns[at].size(&names).and_then(|length| length.parse::<usize>().ok())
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
            _ => format!("varchar({length}) COLLATE {}", server.exact_collation),
        };
    }
}
