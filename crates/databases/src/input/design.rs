//! The columns and the primary key of an input, for a table that is to hold its rows.

use mapjob_model::Result;
use mapjob_model::spec::DatabaseInput;

use super::source::{Source, begin, explain};
use crate::create::TableDesign;
use crate::database::Database;
use crate::dialect::{Engine, list};
use crate::failure::Outcome;
use crate::session::{ResultColumns, Session};
use crate::table::Table;

pub async fn design_of(database: &Database, input: &DatabaseInput) -> Result<TableDesign> {
    let mut session = begin(database, input, None).await?;
    let describe = async {
        let mut source = Source::find(&mut session, input).await?;
        if source.engine == Engine::Postgres {
            name_types(&mut session, &mut source).await?;
        }
        let key = primary_key(&mut session, &source.table).await?;
        Outcome::Ok(TableDesign::of_source(source.engine, source.columns, key))
    };
    describe.await.map_err(|failure| explain(input, failure))
}

/// Has PostgreSQL spell the columns' types.
async fn name_types(session: &mut Session, source: &mut Source) -> Outcome<()> {
    let sql = if source.query.is_some() {
        let query = format!("SELECT * FROM {}", source.table.sql);
        let ResultColumns::Postgres(fields) = session.result_columns(&query).await? else {
            unreachable!("the session is one to PostgreSQL")
        };
        let rows = fields.iter().map(|field| {
            format!("({}, format_type({}, {}))", source.engine.literal(&field.name), field.oid, field.modifier)
        });
        format!("VALUES {}", list(rows))
    } else {
        let table = source.engine.literal(&source.table.sql);
        format!("SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = {table}::regclass")
    };
    for row in session.run(&sql).await?.rows {
        if let Some(column) = source.columns.iter_mut().find(|column| column.name == row.text(0)) {
            column.declared = row.text(1).into();
        }
    }
    Ok(())
}

/// The names of its columns. There are none for a view or a query.
async fn primary_key(session: &mut Session, table: &Table) -> Outcome<Vec<String>> {
    if table.resolved.is_none() {
        return Ok(Vec::new());
    }
    let engine = session.engine();
    let (sql, name) = match engine {
        // The key of a table does not cover those that inherit from it, other than its partitions.
        Engine::Postgres => {
            let sql = format!(
                "SELECT attname FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS part (number, place), pg_attribute \
                 WHERE conrelid = {}::regclass AND contype = 'p' AND attrelid = conrelid AND attnum = number \
                   AND NOT EXISTS (SELECT FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid \
                     WHERE inhparent = conrelid AND NOT relispartition) ORDER BY place",
                engine.literal(&table.sql)
            );
            (sql, 0)
        }
        Engine::MySql => (format!("SHOW INDEX FROM {} WHERE Key_name = 'PRIMARY'", table.sql), 4),
    };
    Ok(session.run(&sql).await?.rows.iter().map(|row| row.text(name).to_owned()).collect())
}
