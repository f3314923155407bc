//! The names and types that PostgreSQL gives a new table.

use async_trait::async_trait;

use super::dialect::{POSTGRES, Postgres};
use crate::adapter::Creating;
use crate::create::NewColumn;
use crate::failure::Outcome;
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::QualifiedName;

#[async_trait]
impl Creating for Postgres {
    /// A name is looked up as it is written, or else with both parts in lower case.
    async fn name_to_be(
        &self,
        session: &mut Session,
        schema: Option<(String, bool)>,
        (table, is_quoted): (String, bool),
    ) -> Outcome<Option<QualifiedName>> {
        let sql = schema.as_ref().map_or("SELECT current_schema(), 0".into(), |(schema, is_quoted)| {
            let folded = POSTGRES.literal(&if *is_quoted { schema.clone() } else { schema.to_ascii_lowercase() });
            let schema = POSTGRES.literal(schema);
            format!(
                "SELECT nspname, 0 FROM pg_namespace WHERE nspname IN ({schema}, {folded}) ORDER BY nspname <> {schema}"
            )
        });
        let Some(found) = session.first(&sql).await?.filter(|found| !found.text(0).is_empty()) else { return Ok(None) };
        let is_folded = !is_quoted && schema.is_some_and(|(written, _)| written != found.text(0));
        Ok(Some((found.text(0).into(), if is_folded { table.to_ascii_lowercase() } else { table })))
    }

    async fn column_types(&self, session: &mut Session, columns: &[&NewColumn], key: &[usize]) -> Outcome<Vec<String>> {
        // No column can have a pseudo-type, such as the `record` of a query.
        let query = |names: &str| {
            format!(
                "SELECT spelled FROM unnest(ARRAY[{names}]) AS spelled \
                 JOIN pg_type ON pg_type.oid = to_regtype(spelled) WHERE typtype <> 'p'"
            )
        };
        let names = columns.iter().flat_map(|column| own_types(column)).collect();
        let known = session.known(names, query).await?;
        Ok(columns.iter().enumerate().map(|(at, column)| column_type(&known, column, key.contains(&at))).collect())
    }
}

/// A domain that the server lacks gives way to the type under it.
fn own_types(column: &NewColumn) -> impl Iterator<Item = &String> {
    column.source_in(POSTGRES).into_iter().flat_map(|own| [&own.declared, &own.stage_type])
}

fn column_type(known: &[String], column: &NewColumn, is_key: bool) -> String {
    let name = match (own_types(column).find(|name| known.contains(*name)), &column.kind) {
        (Some(name), _) => name.clone(),
        // Documents of the type `json` cannot be compared.
        (None, SqlType::Json) if is_key => "text".into(),
        (None, kind) => type_for(kind, column.digits()),
    };
    let is_nested = matches!(column.kind, SqlType::Array { nested: true, .. }) && name.ends_with("[]");
    if is_nested { name + "[]" } else { name }
}

fn type_for(kind: &SqlType, digits: Option<(u32, u32)>) -> String {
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
        SqlType::Array { element, .. } => return type_for(element, None) + "[]",
    })
}
