//! What the catalog says of a table, in terms that all engines share.

use mapjob_model::clip_end;

use crate::dialect::list;
use crate::sql_type::SqlType;
use crate::values::Limit;

/// A schema and a table's name in it, as the catalog has them.
pub(crate) type QualifiedName = (String, String);

/// A table's column from which a query takes values unchanged.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub table: QualifiedName,
    pub column: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    /// The name, quoted.
    pub sql: String,
    pub kind: SqlType,
    pub form: Form,
    /// Whether comparing with a literal agrees with ORDER BY, as a split key needs.
    pub orderable: bool,
    /// False only where the server guarantees it.
    pub nullable: bool,
    /// Left out of `SELECT *`.
    pub hidden: bool,
    pub fill: Fill,
    pub limit: Limit,
    /// The type in which to stage it. On MySQL it is empty unless the stage cannot copy the column.
    pub stage_type: String,
    /// Its type as the server spells it. It is empty for text and bytes of any length in the result of a MySQL query.
    pub declared: String,
    /// MySQL: that of a table's column of text.
    pub collation: String,
}

/// How a column is selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    AsIs,
    /// With this SQL after its name, where its own form would lose something or is not one that we read.
    Suffix(&'static str),
    /// PostgreSQL: through its type's output function, from which a cast to text may differ.
    Printed,
}

/// What a column gets when a row leaves it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    Null,
    Default,
    /// A default that an insert may override, but no update.
    Identity,
    /// Always computed.
    Generated,
}

impl Column {
    pub fn new(name: String, sql: String, kind: SqlType) -> Self {
        Self {
            name,
            sql,
            kind,
            form: Form::AsIs,
            orderable: true,
            nullable: true,
            hidden: false,
            fill: Fill::Null,
            limit: Limit::None,
            stage_type: String::new(),
            declared: String::new(),
            collation: String::new(),
        }
    }

    /// Whether it is hidden and holds nothing that a user stored: it is computed, or is the key that MySQL adds to a
    /// table that was created without one.
    pub fn is_servers_own(&self) -> bool {
        self.hidden && (self.fill == Fill::Generated || self.name == "my_row_id" && self.fill == Fill::Default)
    }

    pub fn may_be_cursor(&self) -> bool {
        let is_time = matches!(self.kind, SqlType::Date | SqlType::Timestamp | SqlType::TimestampTz);
        self.orderable && (is_time || self.kind.is_integer() || matches!(self.kind, SqlType::Decimal(_)))
    }

    /// The expression that reads it.
    pub fn select(&self) -> String {
        let sql = &self.sql;
        match self.form {
            Form::AsIs => sql.clone(),
            // The alias keeps ORDER BY on the column itself.
            Form::Suffix(suffix) => format!("{sql}{suffix} AS mapjob_value"),
            Form::Printed => format!("CASE WHEN {sql} IS DISTINCT FROM NULL THEN concat({sql}) END AS mapjob_value"),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Index {
    /// Quoted.
    pub name: String,
    /// Places in the table's columns.
    pub columns: Vec<usize>,
    pub unique: bool,
    /// Whether a query can be made to walk it in the order of its columns.
    pub seekable: bool,
}

/// Where the rows are kept, which decides how they can be sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// PostgreSQL's own pages, over all partitions.
    Heap { pages: u64 },
    /// InnoDB, with its rough count.
    InnoDb { rows: u64 },
    /// A view, a query, a foreign table or another storage engine.
    Opaque,
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    /// What follows FROM.
    pub sql: String,
    /// A query has none.
    pub resolved: Option<QualifiedName>,
    pub columns: Vec<Column>,
    /// Indexes over whole columns and all rows, the primary key first.
    pub indexes: Vec<Index>,
    pub storage: Storage,
    /// Whether it takes rows, and gives them up again on a rollback.
    pub transactional: bool,
}

impl Table {
    /// A query, or a view of which no more is known.
    pub fn opaque(sql: &str, columns: Vec<Column>) -> Self {
        let sql = sql.into();
        Self { sql, resolved: None, columns, indexes: Vec::new(), storage: Storage::Opaque, transactional: false }
    }

    pub fn unique_keys(&self) -> impl Iterator<Item = &[usize]> {
        self.indexes.iter().filter(|index| index.unique).map(|index| index.columns.as_slice())
    }

    /// The place of a unique column in which the table numbers the rows that come without an id.
    pub fn counter(&self) -> Option<usize> {
        let counts =
            |column: &Column| column.kind.is_integer() && matches!(column.fill, Fill::Default | Fill::Identity);
        self.unique_keys().filter(|key| key.len() == 1).map(|key| key[0]).find(|&at| counts(&self.columns[at]))
    }

    /// The column of this name, or else the only one that differs from it by letter case.
    pub fn find(&self, name: &str) -> Result<usize, String> {
        if let Some(place) = self.columns.iter().position(|column| column.name == name) {
            return Ok(place);
        }
        let mut alike = (0..self.columns.len()).filter(|&at| self.columns[at].name.eq_ignore_ascii_case(name));
        alike.next().filter(|_| alike.next().is_none()).ok_or_else(|| {
            let names = list(self.columns.iter().map(|column| &column.name));
            format!("there is no column {:?}; the columns are {}", clip_end(name, 64), clip_end(&names, 400))
        })
    }
}
