//! The one statement that gives a table what a job's records need.

use std::collections::HashMap;

use mapjob_model::spec::{DatabaseOutput, OnConflict};
use mapjob_model::{Error, Reason, Result, clip_end};

use super::design::{NewColumn, TableDesign};
use super::names;
use crate::dialect::list;
use crate::engines::adapter;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::Table;

pub(super) async fn create(session: &mut Session, output: &DatabaseOutput, design: &TableDesign) -> Outcome<String> {
    let engine = session.engine();
    check_is_typed(design.untyped.iter())?;
    let key = key_places(output, design)?;
    let (schema, table) = names::name_to_be(session, &output.table).await?;
    let columns: Vec<_> = design.columns.iter().collect();
    let mut parts = definitions(session, &columns, &key).await?;
    if !key.is_empty() {
        parts.push(format!("PRIMARY KEY ({})", list(key.iter().map(|&at| engine.identifier(&columns[at].name)))));
    }
    Ok(format!("CREATE TABLE {} ({}){}", engine.qualified(&schema, &table), list(parts), engine.table_options))
}

/// `None` if the table has every column.
pub(super) async fn add_columns(session: &mut Session, table: &Table, design: &TableDesign) -> Outcome<Option<String>> {
    check_is_typed(design.untyped.iter().filter(|name| table.find(name).is_err()))?;
    let places: Vec<_> = design.columns.iter().map(|column| table.find(&column.name).ok()).collect();
    let mut claims = HashMap::new();
    for at in places.iter().flatten() {
        *claims.entry(*at).or_insert(0) += 1;
    }
    // A column serves a name in another letter case, unless it would then serve two.
    let is_there = |column: &NewColumn, at: usize| claims[&at] == 1 || table.columns[at].name == column.name;
    let absent = design.columns.iter().zip(places).filter(|(column, at)| !at.is_some_and(|at| is_there(column, at)));
    let absent: Vec<_> = absent.map(|(column, _)| column).collect();
    if absent.is_empty() {
        return Ok(None);
    }
    let present = table.columns.iter().map(|column| &column.name);
    names::check_no_twins(session.engine(), present.chain(absent.iter().map(|column| &column.name)))?;
    // Without that default, the rows that are there would get a domain's.
    let additions = definitions(session, &absent, &[]).await?;
    let additions = additions.iter().map(|column| format!("ADD COLUMN {column} DEFAULT NULL"));
    Ok(Some(format!("ALTER TABLE {} {}", table.sql, list(additions))))
}

async fn definitions(session: &mut Session, columns: &[&NewColumn], key: &[usize]) -> Outcome<Vec<String>> {
    let engine = session.engine();
    names::check_columns(engine, columns.iter().map(|column| &column.name))?;
    let types = adapter(engine).column_types(session, columns, key).await?;
    Ok(columns.iter().zip(types).map(|(column, sql)| format!("{} {sql}", engine.identifier(&column.name))).collect())
}

fn key_places(output: &DatabaseOutput, design: &TableDesign) -> Result<Vec<usize>> {
    let invalid = |message: String| Error::new(Reason::InvalidSpec, message);
    let key = if output.primary_key.is_empty() { &design.key } else { &output.primary_key };
    if key.is_empty() && output.on_conflict != OnConflict::Fail {
        return Err(invalid(format!(
            "onConflict: {:?} needs a key to find a row by, and the records have no primary key of a source table; \
             name its columns in output.database.primaryKey",
            output.on_conflict
        )));
    }
    let place = |name: &String| {
        design.columns.iter().position(|column| column.name == *name).ok_or_else(|| {
            let names = list(design.columns.iter().map(|column| &column.name));
            invalid(format!("primaryKey: there is no column {name:?}; the columns are {}", clip_end(&names, 400)))
        })
    };
    key.iter().map(place).collect()
}

fn check_is_typed<'a>(mut untyped: impl Iterator<Item = &'a String>) -> Result<()> {
    let Some(name) = untyped.next() else { return Ok(()) };
    let message = format!(
        "mapper.jq makes {:?} of no column of the input, so it has no type. Mend the name, or declare \
         `output.database.schema`",
        clip_end(name, 100)
    );
    Err(Error::new(Reason::InvalidSpec, message))
}
