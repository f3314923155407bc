//! What an engine does in its own way by asking its server. A method that has a body is for only some to replace.

use async_trait::async_trait;

use crate::create::NewColumn;
use crate::database::Connector;
use crate::failure::Outcome;
use crate::protocol::Cells;
use crate::sequence::Sequence;
use crate::session::Session;
use crate::table::{Column, Origin, QualifiedName, Table};

pub(crate) trait Adapter: Connector + Catalog + Reading + Cursors + Loading + Creating {}

impl<T: Connector + Catalog + Reading + Cursors + Loading + Creating> Adapter for T {}

#[async_trait]
pub(crate) trait Catalog: Sync {
    /// The table or view of this quoted name. With `lock`, no DDL can change it until the transaction ends.
    async fn table(&self, session: &mut Session, sql: String, lock: bool) -> Outcome<Option<Table>>;

    /// The columns of a query, which is not run.
    async fn describe(&self, session: &mut Session, query: &str) -> Outcome<Vec<Column>>;

    /// Sets the `declared` types of these columns of a table or query, if they came without.
    async fn name_types(&self, _: &mut Session, _: &Table, _: &mut [Column]) -> Outcome<()> {
        Ok(())
    }

    /// The names of its columns.
    async fn primary_key(&self, session: &mut Session, table: &Table) -> Outcome<Vec<String>>;

    /// The tables that a SELECT reads, and those of them that may be views which the user cannot see into.
    async fn tables_read(&self, session: &mut Session, select: &str) -> Outcome<[Vec<QualifiedName>; 2]>;

    /// Whether this user can tell that one of those is no view.
    async fn is_known_table(&self, _: &mut Session, _: &QualifiedName) -> Outcome<bool> {
        Ok(false)
    }

    /// Where the server says that a SELECT's columns come from, which stops at a view. A view may read what its user
    /// may not, and then nothing is known.
    async fn origins(&self, session: &mut Session, select: &str) -> Outcome<Vec<(String, Origin)>>;

    /// The tables in which a row that is written to `table` may show: itself, its ancestors and its partitions.
    async fn family(&self, _: &mut Session, table: &QualifiedName) -> Outcome<Vec<QualifiedName>> {
        Ok(vec![table.clone()])
    }
}

#[async_trait]
pub(crate) trait Reading: Sync {
    /// Starts the read-only transaction, in the shared snapshot if there is one.
    async fn begin_reading(&self, session: &mut Session, snapshot: Option<&str>) -> Outcome<()>;

    /// The error says why the engine has none.
    fn snapshots(&self) -> Result<&dyn Snapshots, &'static str>;

    /// Words, to follow its name, on the rows and columns of an input that a job does not get though it did not leave
    /// them out. `condition` is its WHERE clause. It must have passed its check, so that a refusal here has only one
    /// cause.
    async fn omissions(
        &self,
        session: &mut Session,
        table: &Table,
        condition: &str,
        wants_all_columns: bool,
    ) -> Outcome<Vec<String>>;

    /// The planner's count of what follows FROM.
    async fn estimate_rows(&self, _: &mut Session, _from: &str) -> Outcome<u64> {
        Ok(0)
    }

    /// For two servers that are not the same.
    async fn kinship(&self, reader: &mut Session, writer: &mut Session) -> Outcome<Kinship>;
}

/// How the input's server stands to the output's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kinship {
    Same,
    Standby,
    /// It is a replica of the output's server, or cannot be shown to be none.
    PerhapsReplica,
    Unrelated,
}

/// One instant of a database, which several connections can read.
#[async_trait]
pub(crate) trait Snapshots: Sync {
    /// Starts the transaction that holds it. The tables that it reads before the export stay locked against DDL.
    async fn begin_holding(&self, session: &mut Session) -> Outcome<()>;

    /// Returns its name. It fails if the snapshot would not cover all that `select` reads.
    async fn export(&self, session: &mut Session, select: &str) -> Outcome<String>;
}

#[async_trait]
pub(crate) trait Cursors: Sync {
    /// The sequence that fills a column, if one does. One by which rows would be lost, whatever the lag, is refused.
    async fn sequence(&self, session: &mut Session, origin: &Origin) -> Outcome<Option<Sequence>>;

    /// Whether an open transaction has drawn from the sequence among these [`Sequence::relations`].
    async fn is_drawing(&self, _: &mut Session, _relations: &str) -> Outcome<bool> {
        Ok(false)
    }

    /// Queries, to be waited out in turn, for the open transactions that may hold a cursor value. Each gives an `id`, a
    /// `name`, words `about` it, and `is_reader`. The session must have locked every table that the job reads.
    async fn writers(&self, session: &mut Session, relations: Option<String>) -> Outcome<Writers>;

    /// Queries for what is renewed with the storage of these columns' tables, with their sequences, and with their
    /// creation. There is at least one column.
    fn generation_queries(&self, origins: &[Origin]) -> [Option<String>; 3];

    /// The schemas whose ledgers may speak of these columns.
    async fn ledger_schemas(&self, session: &mut Session, columns: &[Origin]) -> Outcome<Vec<String>>;
}

/// The error says why the open transactions cannot be known.
pub(crate) type Writers = Result<Vec<String>, &'static str>;

#[async_trait]
pub(crate) trait Loading: Sync {
    /// What follows the name of a stage in CREATE TABLE. The stage has the table's types, so a value is checked as it
    /// arrives, but none of its constraints.
    fn stage_definition(&self, table: &Table, is_temporary: bool) -> String;

    /// A text that changes whenever that stage would.
    async fn stage_shape(&self, session: &mut Session, table: &Table) -> Outcome<String>;

    /// Whether a load does to the table just what a move from the stage would, where a conflict is an error.
    async fn takes_rows_directly(&self, session: &mut Session, table: &Table) -> Outcome<bool>;

    /// Whether [`crate::protocol::Protocol::load_in_bulk`] reads the table's values as a plain load does.
    fn suits_bulk_load(&self, _: &Table) -> bool {
        false
    }

    /// For each column of each foreign key that points at the table: the key's name, the schema and table that have it,
    /// the column there, and the one here.
    async fn foreign_keys(&self, session: &mut Session, table: &Table) -> Outcome<Vec<Cells>>;

    /// Fails if a table that is not among the `seen` ones could have rows changed, or left without their parent.
    async fn check_sees_keys(&self, _: &mut Session, _: &Table, _seen: Vec<QualifiedName>, _: Deletion) -> Outcome<()> {
        Ok(())
    }

    async fn has_delete_trigger(&self, session: &mut Session, table: &Table) -> Outcome<bool>;

    /// Fails if a DELETE would remove only some of the rows, or those of other tables too.
    async fn check_deletes_own_rows(&self, _: &mut Session, _: &Table) -> Outcome<()> {
        Ok(())
    }
}

/// How the old rows go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Deletion {
    Plain,
    /// Some are updated instead.
    ByKey,
    /// They refer to each other, so no key may be there to stop the DELETE.
    Unchecked,
}

#[async_trait]
pub(crate) trait Creating: Sync {
    /// What the catalog will call a new table, unless its schema is absent. Each part says whether it was in quotes.
    async fn name_to_be(
        &self,
        session: &mut Session,
        schema: Option<(String, bool)>,
        table: (String, bool),
    ) -> Outcome<Option<QualifiedName>>;

    /// The types of new columns, of which those at the places of `key` are the primary key. A column has its source's
    /// own type where the server has that, and else one that holds every value.
    async fn column_types(&self, session: &mut Session, columns: &[&NewColumn], key: &[usize]) -> Outcome<Vec<String>>;
}
