//! Tables and types, from PostgreSQL's catalog.

use tokio_postgres::types::Type;

use super::dialect::{POSTGRES, Postgres};
use super::link::{Field, Link};
use crate::adapter::Catalog;
use crate::binary_copy;
use crate::dialect::list;
use crate::failure::Outcome;
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::{Column, Fill, Form, Index, Origin, QualifiedName, Storage, Table};
use crate::values::{Declared, Limit};
use async_trait::async_trait;

/// The text of `money` follows `lc_monetary`, so it moves as a plain number.
pub(super) const MONEY: Form = Form::Suffix("::numeric");

/// The type of a row of `pg_attribute`, under any domains and arrays.
const INNERMOST_TYPE: &str = "WITH RECURSIVE layer AS (SELECT atttypid AS id, atttypmod AS modifier, 0 AS depth \
      UNION ALL SELECT CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END, \
        CASE WHEN t.typtype = 'd' THEN t.typtypmod ELSE modifier END, depth + 1 \
      FROM layer, LATERAL (SELECT * FROM pg_type WHERE oid = id OFFSET 0) AS t \
      WHERE t.typtype = 'd' OR t.typcategory = 'A') \
    SELECT format_type(id, modifier) FROM layer ORDER BY depth DESC LIMIT 1";

#[async_trait]
impl Catalog for Postgres {
    async fn table(&self, session: &mut Session, sql: String, lock: bool) -> Outcome<Option<Table>> {
        let find = format!(
            "SELECT oid, relkind, (SELECT nspname FROM pg_namespace WHERE pg_namespace.oid = relnamespace), relname \
         FROM pg_class WHERE oid = to_regclass({}) AND relkind IN ('r', 'p', 'v', 'm', 'f')",
            POSTGRES.literal(&sql)
        );
        let Some(found) = session.first(&find).await? else { return Ok(None) };
        let oid: u32 = found.number(0);
        if lock {
            session.run(&format!("SELECT FROM {sql} LIMIT 0")).await?;
        }
        let (storage, enforces_not_null) = storage(session, oid).await?;

        let attributes = format!(
            "SELECT attname, atttypid, atttypmod, attndims, attnotnull, atthasdef OR typdefault IS NOT NULL, \
           attidentity, attgenerated, attnum, \
           CASE WHEN typtype = 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END, \
           ({INNERMOST_TYPE}) \
         FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid \
         WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        );
        let attributes = session.run(&attributes).await?.rows;
        let fields = attributes.iter().map(|row| Field {
            name: row.text(0).to_owned(),
            oid: row.number(1),
            modifier: row.number(2),
            dimensions: row.number(3),
            origin: None,
        });
        let fields = fields.collect();
        let mut columns = columns(session, fields).await?;
        for (column, row) in columns.iter_mut().zip(&attributes) {
            column.nullable = !(row.flag(4) && enforces_not_null);
            column.stage_type = if column.form == MONEY { "numeric" } else { row.text(9) }.to_owned();
            column.limit = limit(row.text(10));
            column.fill = match (row.flag(5), row.text(6), row.text(7)) {
                (false, "", "") => Fill::Null,
                (_, "a", _) => Fill::Identity,
                (_, _, "") => Fill::Default,
                _ => Fill::Generated,
            };
        }

        let keys = format!(
            "SELECT indexrelid::regclass, indkey, indnkeyatts FROM pg_index WHERE indrelid = {oid} AND indisunique \
         AND indisvalid AND indpred IS NULL AND indexprs IS NULL ORDER BY indisprimary DESC, indexrelid"
        );
        let place = |number: &str| attributes.iter().position(|row| row.text(8) == number);
        let keys = session.run(&keys).await?.rows;
        let indexes = keys.iter().map(|row| Index {
            name: row.text(0).to_owned(),
            columns: row.text(1).split(' ').take(row.number(2)).filter_map(place).collect(),
            unique: true,
            seekable: false,
        });
        let transactional = matches!(found.text(1), "r" | "p");
        let resolved = Some((found.text(2).to_owned(), found.text(3).to_owned()));
        Ok(Some(Table { sql, resolved, columns, indexes: indexes.collect(), storage, transactional }))
    }

    async fn describe(&self, session: &mut Session, query: &str) -> Outcome<Vec<Column>> {
        let fields = fields(session, query).await?;
        columns(session, fields).await
    }

    async fn name_types(&self, session: &mut Session, table: &Table, columns: &mut [Column]) -> Outcome<()> {
        let sql = if table.resolved.is_none() {
            let fields = fields(session, &format!("SELECT * FROM {}", table.sql)).await?;
            let rows = fields.iter().map(|field| {
                format!("({}, format_type({}, {}))", POSTGRES.literal(&field.name), field.oid, field.modifier)
            });
            format!("VALUES {}", list(rows))
        } else {
            let table = POSTGRES.literal(&table.sql);
            format!(
                "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = {table}::regclass"
            )
        };
        for row in session.run(&sql).await?.rows {
            if let Some(column) = columns.iter_mut().find(|column| column.name == row.text(0)) {
                column.declared = row.text(1).into();
            }
        }
        Ok(())
    }

    /// The key of a table does not cover those that inherit from it, other than its partitions.
    async fn primary_key(&self, session: &mut Session, table: &Table) -> Outcome<Vec<String>> {
        let sql = format!(
            "SELECT attname FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS part (number, place), pg_attribute \
                 WHERE conrelid = {}::regclass AND contype = 'p' AND attrelid = conrelid AND attnum = number \
                   AND NOT EXISTS (SELECT FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid \
                     WHERE inhparent = conrelid AND NOT relispartition) ORDER BY place",
            POSTGRES.literal(&table.sql)
        );
        session.texts(&sql).await
    }

    async fn tables_read(&self, session: &mut Session, select: &str) -> Outcome<[Vec<QualifiedName>; 2]> {
        session.run(&format!("SELECT FROM ({select}) AS mapjob_query LIMIT 0")).await?;
        let locked = "SELECT DISTINCT nspname, relname FROM pg_locks JOIN pg_class ON pg_class.oid = relation \
        JOIN pg_namespace ON pg_namespace.oid = relnamespace \
        WHERE pid = pg_backend_pid() AND relkind IN ('r', 'p', 'f', 'm') AND nspname <> 'pg_catalog'";
        Ok([names(session, locked).await?, Vec::new()])
    }

    async fn origins(&self, session: &mut Session, select: &str) -> Outcome<Vec<(String, Origin)>> {
        let fields = session.if_allowed(async |session| fields(session, select).await).await?.unwrap_or_default();
        let mut origins = Vec::new();
        for field in fields {
            let Some((table, number)) = field.origin else { continue };
            let sql = format!(
                "SELECT nspname, relname, attname FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid \
             JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE attrelid = {table} AND attnum = {number}"
            );
            if let Some(row) = session.first(&sql).await? {
                let table = (row.text(0).into(), row.text(1).into());
                origins.push((field.name, Origin { table, column: row.text(2).into() }));
            }
        }
        Ok(origins)
    }

    async fn family(&self, session: &mut Session, table: &QualifiedName) -> Outcome<Vec<QualifiedName>> {
        let sql = format!(
            "WITH RECURSIVE named AS NOT MATERIALIZED (SELECT pg_class.oid AS id, nspname, relname FROM pg_class \
           JOIN pg_namespace ON pg_namespace.oid = relnamespace), \
         own AS (SELECT id FROM named WHERE nspname = {} AND relname = {}), \
         ancestors AS (TABLE own UNION SELECT inhparent FROM pg_inherits JOIN ancestors ON inhrelid = id) \
         SELECT nspname, relname FROM named \
         WHERE id IN (TABLE ancestors UNION SELECT relid::oid FROM own, pg_partition_tree(id))",
            POSTGRES.literal(&table.0),
            POSTGRES.literal(&table.1)
        );
        names(session, &sql).await
    }
}

async fn fields(session: &mut Session, query: &str) -> Outcome<Vec<Field>> {
    session.on_link(async |link: &mut Link| link.describe(query).await).await
}

async fn names(session: &mut Session, sql: &str) -> Outcome<Vec<QualifiedName>> {
    Ok(session.run(sql).await?.rows.iter().map(|row| (row.text(0).into(), row.text(1).into())).collect())
}

/// The storage of a table with all that inherit from it, and whether its NOT NULL holds for them all.
/// Sizes come from the files, so a table that was never analysed has them too.
async fn storage(session: &mut Session, oid: u32) -> Outcome<(Storage, bool)> {
    let sql = format!(
        "WITH RECURSIVE family AS (SELECT {oid}::oid AS member \
           UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member) \
         SELECT sum(pg_relation_size(member))::bigint / current_setting('block_size')::int, \
           bool_and(relkind = 'p' OR coalesce(amname = 'heap', false)), \
           bool_and(relkind IN ('r', 'p') AND (member = {oid} OR relispartition)) \
         FROM family JOIN pg_class ON pg_class.oid = member LEFT JOIN pg_am ON pg_am.oid = relam"
    );
    Ok(match session.first(&sql).await? {
        Some(row) if row.flag(1) => (Storage::Heap { pages: row.number(0) }, row.flag(2)),
        row => (Storage::Opaque, row.is_some_and(|row| row.flag(2))),
    })
}

async fn columns(session: &mut Session, fields: Vec<Field>) -> Outcome<Vec<Column>> {
    let mut columns = Vec::new();
    for field in fields {
        let sql = POSTGRES.identifier(&field.name);
        let mut column = Column::new(field.name, sql, SqlType::Text);
        (column.kind, column.form) = match base(session, field.oid, field.modifier).await? {
            Base::Common(kind) if binary_copy::decodes(&kind) || kind == SqlType::Text => (kind, Form::AsIs),
            Base::Common(kind) => (kind, Form::Suffix("::text")),
            Base::Other(kind) => (kind, Form::Printed),
            Base::Money => (SqlType::Decimal(None), MONEY),
            Base::Oid => (SqlType::Int64, Form::Suffix("::bigint")),
            Base::Composite => {
                column.orderable = false;
                (SqlType::Token, Form::Printed)
            }
            Base::Array { element, modifier } => {
                let element = match base(session, element, modifier).await? {
                    Base::Common(kind) | Base::Other(kind) => kind,
                    _ => SqlType::Token,
                };
                (SqlType::Array { element: Box::new(element), nested: field.dimensions > 1 }, Form::Printed)
            }
        };
        column.orderable &= column.kind != SqlType::Json;
        columns.push(column);
    }
    Ok(columns)
}

/// What a type is, under any domains.
enum Base {
    /// A built-in type that has a kind of its own.
    Common(SqlType),
    Other(SqlType),
    Money,
    Oid,
    Composite,
    Array {
        element: u32,
        modifier: i32,
    },
}

async fn base(session: &mut Session, mut oid: u32, mut modifier: i32) -> Outcome<Base> {
    loop {
        if let Some(known) = Type::from_oid(oid).and_then(|builtin| common_type(&builtin, modifier)) {
            return Ok(known);
        }
        // Arrays of boxes, whose elements are not parted by commas, stay text.
        let sql = format!(
            "SELECT typtype, typbasetype, typtypmod, typelem, typoutput = 'array_out'::regproc AND typdelim = ',', \
               typcategory IN ('D', 'G', 'I', 'N', 'R', 'T') OR typtype = 'e' \
                 AND NOT EXISTS (SELECT FROM pg_enum WHERE enumtypid = {oid} AND enumlabel = '') \
             FROM pg_type WHERE oid = {oid}"
        );
        let Some(row) = session.first(&sql).await? else { return Ok(Base::Other(SqlType::Text)) };
        match row.text(0) {
            "d" => (oid, modifier) = (row.number(1), row.number(2)),
            "c" | "p" => return Ok(Base::Composite),
            _ if row.flag(4) => return Ok(Base::Array { element: row.number(3), modifier }),
            _ => return Ok(Base::Other(if row.flag(5) { SqlType::Token } else { SqlType::Text })),
        }
    }
}

fn common_type(builtin: &Type, modifier: i32) -> Option<Base> {
    Some(Base::Common(match *builtin {
        Type::BOOL => SqlType::Bool,
        Type::INT2 => SqlType::Int16,
        Type::INT4 => SqlType::Int32,
        Type::INT8 => SqlType::Int64,
        Type::OID => return Some(Base::Oid),
        Type::FLOAT4 => SqlType::Float32,
        Type::FLOAT8 => SqlType::Float64,
        // The modifier is 4 more than the precision and scale, 16 bits each, or -1.
        Type::NUMERIC => SqlType::decimal(i64::from(modifier - 4) >> 16, i64::from(modifier - 4) & 0xffff),
        Type::MONEY => return Some(Base::Money),
        Type::DATE => SqlType::Date,
        Type::TIME => SqlType::Time,
        Type::TIMESTAMP => SqlType::Timestamp,
        Type::TIMESTAMPTZ => SqlType::TimestampTz,
        Type::INTERVAL => return Some(Base::Other(SqlType::Duration)),
        Type::BYTEA => SqlType::Bytes,
        Type::JSON | Type::JSONB => SqlType::Json,
        Type::UUID => SqlType::Uuid,
        Type::MACADDR | Type::MACADDR8 => SqlType::Token,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => SqlType::Text,
        _ => return None,
    }))
}

/// For a type as the catalog prints it, under any domains and arrays.
fn limit(declared: &str) -> Limit {
    let Declared { name, size, scale, .. } = Declared::parse(declared);
    match name {
        "numeric" => scale.map_or(Limit::None, Limit::Scale),
        "money" => Limit::Scale(2),
        "real" => Limit::Float32,
        "double" => Limit::Float64,
        "time" | "timestamp" | "interval" => Limit::Fraction(size.unwrap_or(6)),
        "character" if declared.contains("varying") => size.map_or(Limit::None, Limit::Length),
        "name" => Limit::Cut(63),
        "\"char\"" => Limit::Cut(1),
        _ => Limit::None,
    }
}
