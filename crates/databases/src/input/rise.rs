//! Whether a cursor can be trusted to rise. One by which rows would be lost is refused before any is read.

use mapjob_model::spec::Incremental;
use mapjob_model::{Error, Reason};

use super::clock::{Clock, is_unix_time};
use super::look::Look;
use crate::engines::adapter;
use crate::failure::Outcome;
use crate::lineage::Lineage;
use crate::sequence::Sequence;
use crate::sql_type::SqlType;
use crate::table::Origin;

/// How many of its latest values a sequence may have lost to rollbacks and deletions, and still be trusted.
const UNUSED_VALUES: i128 = 100;

pub(super) struct Rise {
    /// Queries for the transactions to wait for, where those can be known.
    pub writers: Option<Vec<String>>,
    /// How far the numbering has come, if that is below the mark.
    pub fell_back_to: Option<String>,
    /// The columns of tables whose values show in the cursor.
    pub origins: Vec<Origin>,
}

/// What is known of a cursor of numbers.
#[derive(Default)]
struct Numbering {
    /// Why it cannot be shown to rise.
    doubt: Option<&'static str>,
    /// See [`Sequence::relations`].
    relations: Option<String>,
    fell_back_to: Option<String>,
}

pub(super) async fn check(look: &mut Look, incremental: &Incremental, mark: Option<&str>) -> Outcome<Rise> {
    check_column(look, incremental.time_zone.is_some()).await?;
    let lineage = Lineage::of(&mut look.session, &look.source.select_all()).await?;
    let numbering = match Clock::fits(&look.cursor.kind) {
        true => Numbering::default(),
        false => numbering(look, &lineage, mark).await?,
    };
    let writers = adapter(look.source.engine).writers(&mut look.session, numbering.relations).await?;
    if let (Some(why), None) = (writers.as_ref().err().copied().or(numbering.doubt), incremental.lag) {
        let message = format!(
            "incremental.lag is required, since {why}; set it above the longest time from a row's getting its {:?} \
             to its being visible here, such as 5m. If rows may come in any order, choose a column with the time at \
             which each came",
            look.cursor.name
        );
        return Err(Error::new(Reason::InvalidSpec, message).into());
    }
    Ok(Rise { writers: writers.ok(), fell_back_to: numbering.fell_back_to, origins: origins(look, &lineage).await? })
}

async fn origins(look: &mut Look, lineage: &Lineage) -> Outcome<Vec<Origin>> {
    let Origin { table, column } = match (lineage.origins.get(&look.cursor.name), &lineage.tables[..]) {
        (Some(origin), _) => origin.clone(),
        // A cast hides where the values come from, and mostly keeps the name.
        (None, [table]) => Origin { table: table.clone(), column: look.cursor.name.clone() },
        (None, _) => return Ok(Vec::new()),
    };
    let family = adapter(look.source.engine).family(&mut look.session, &table).await?;
    Ok(family.into_iter().map(|table| Origin { table, column: column.clone() }).collect())
}

async fn check_column(look: &mut Look, has_zone: bool) -> Outcome<()> {
    let column = look.cursor.clone();
    let (engine, sql, kind) = (look.source.engine, &column.sql, &column.kind);
    let refuse = |reason, why: String| {
        Err(Error::new(reason, format!("incremental.cursor: column {:?} {why}", column.name)).into())
    };
    if !column.may_be_cursor() {
        let why = format!("is of type {kind}; choose a column of integers, decimals, dates or timestamps");
        return refuse(Reason::InvalidSpec, why);
    }
    let needs_zone = matches!(kind, SqlType::Date | SqlType::Timestamp);
    if has_zone && !needs_zone {
        return refuse(Reason::InvalidSpec, format!("is of type {kind}, to which incremental.timeZone does not apply"));
    }
    if needs_zone && !has_zone {
        let why = format!(
            "is of type {kind}, which has no zone; set incremental.timeZone to the one that its values are in, such \
             as UTC or America/New_York"
        );
        return refuse(Reason::InvalidSpec, why);
    }
    if column.nullable && look.has_row(engine.is_null(sql)).await? {
        let why =
            format!("is NULL in some rows, which no run would read; fill them, or set `where: {sql} IS NOT NULL`");
        return refuse(Reason::QueryFailed, why);
    }
    // NaN sorts above all numbers, so as a mark it would hide every later row.
    if engine.has_nan && !kind.is_integer() {
        let top = look.session.first(&format!("SELECT max({sql}) {}", look.rows([]))).await?;
        if let Some(top @ ("NaN" | "Infinity" | "infinity")) = top.as_ref().map(|row| row.text(0)) {
            let why = format!("is {top} in some rows, which has no place in a rising order; correct them");
            return refuse(Reason::QueryFailed, why);
        }
    }
    Ok(())
}

async fn numbering(look: &mut Look, lineage: &Lineage, mark: Option<&str>) -> Outcome<Numbering> {
    let cursor = look.cursor.sql.clone();
    let is_below = mark.map_or("FALSE".into(), |mark| look.compare("<", mark));
    // Rows that `where` leaves out have drawn their values too. The highest is read first, since the sequence goes on.
    let top = format!("SELECT max({cursor}) AS {cursor} FROM {}", look.source.table.sql);
    let top = look.session.first(&format!("SELECT {cursor}, {is_below} FROM ({top}) AS top")).await?;
    let highest = top.as_ref().map_or("", |row| row.text(0));

    let origin = lineage.origins.get(&look.cursor.name);
    let is_table = origin.is_some_and(|origin| look.source.table.resolved.as_ref() == Some(&origin.table));
    // The highest rows may just have been deleted, but without a sequence nothing says that their values stay unused.
    let has_fallen = is_table && top.as_ref().is_some_and(|row| row.flag(1)) && !is_unix_time(highest);
    let mut numbering = Numbering { fell_back_to: has_fallen.then(|| highest.into()), ..Numbering::default() };
    match sequence(look, lineage).await? {
        None => numbering.doubt = Some("no sequence is known to fill the cursor"),
        Some(sequence) if sequence.last.zip(highest.parse().ok()).is_some_and(|(last, highest)| last < highest) => {
            numbering.doubt = Some("the cursor has values that were not drawn from its sequence");
        }
        Some(sequence) => {
            if mark.is_none() {
                numbering.doubt = first_doubt(look, &sequence, is_table).await?;
            }
            // The rows of a view may also wait for a write to another of its tables.
            numbering.relations = sequence.relations.filter(|_| is_table);
            if let Some((last, mark)) = sequence.last.zip(mark.and_then(|mark| mark.parse().ok())) {
                numbering.fell_back_to = (last < mark).then(|| last.to_string());
            }
        }
    }
    Ok(numbering)
}

/// The sequence that fills the cursor, if one does.
async fn sequence(look: &mut Look, lineage: &Lineage) -> Outcome<Option<Sequence>> {
    let adapter = adapter(look.source.engine);
    if let Some(origin) = lineage.origins.get(&look.cursor.name) {
        return adapter.sequence(&mut look.session, origin).await;
    }
    // A cast or a UNION hides where the values come from, and mostly keeps the name.
    for table in &lineage.tables {
        adapter.sequence(&mut look.session, &Origin { table: table.clone(), column: look.cursor.name.clone() }).await?;
    }
    Ok(None)
}

/// Why the ids may have been copied in, though none is above the sequence. It is asked only before the first commit.
async fn first_doubt(look: &mut Look, sequence: &Sequence, is_table: bool) -> Outcome<Option<&'static str>> {
    let Some(last) = sequence.last else {
        return Ok(Some("the user lacks SELECT on the cursor's sequence, which would show whether it gave the values"));
    };
    let Some(relations) = sequence.relations.as_deref().filter(|_| is_table) else { return Ok(None) };
    // The rows are looked at last, so each value up to `last` is either with an open transaction or settled.
    if adapter(look.source.engine).is_drawing(&mut look.session, relations).await? {
        return Ok(None);
    }
    let highest = format!("SELECT max({}) FROM {}", look.cursor.sql, look.source.table.sql);
    let highest = look.session.first(&highest).await?.and_then(|row| row.text(0).parse::<i128>().ok());
    let is_ahead = highest.is_some_and(|highest| last - highest > UNUSED_VALUES);
    Ok(is_ahead.then_some("the cursor's sequence is far ahead of its values, as when ids are copied in"))
}
