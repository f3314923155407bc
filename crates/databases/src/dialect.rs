//! What each engine spells in its own way, and what it can do. COPY takes no parameters, so everything is quoted.

/// The constants of one engine. A statement that is empty is not sent. What takes questions to the server is in
/// [`crate::adapter`].
pub(crate) struct Dialect {
    // Addresses.
    /// Messages show the first.
    pub schemes: &'static [&'static str],
    pub port: u16,
    pub parameters: &'static [&'static str],
    pub names_database_after_user: bool,

    // Names and text.
    pub quote: &'static str,
    /// Whether a name is also looked up in lower case, unless it is in quotes.
    pub folds_names: bool,
    /// The literal of a text that has a backslash or U+0000.
    pub escaped_literal: fn(text: &str) -> String,
    /// Whether a backslash escapes in every string, and not just in `E'...'`.
    pub has_backslash_escapes: bool,
    pub has_dollar_quotes: bool,
    pub nests_comments: bool,
    pub starts_line_comment: fn(sql: &str) -> bool,

    // Values.
    /// Whether bytes are printed and taken as `\x` and hex digits. If not, they come raw and go inside `X'...'`.
    pub prints_bytes_in_hex: bool,
    /// Whether a year before 1 is written with ` BC`.
    pub has_eras: bool,
    pub utc_suffix: &'static str,
    /// Whether a duration is written as `HH:MM:SS`.
    pub has_clock_durations: bool,
    /// Whether a float of 32 bits is read and printed as a double.
    pub widens_floats: bool,
    pub has_nan: bool,
    /// Whether a column of JSON may hold what the standard does not allow.
    pub has_lax_json: bool,
    /// Set if text cannot hold U+0000.
    pub nul_refusal: Option<&'static str>,
    pub sorts_null_last: bool,
    /// Whether a quoted literal gets the type of its column. If not, it would be compared with a number as a double.
    pub infers_literal_types: bool,
    /// Words for the types that cannot bound a range.
    pub unordered_types: &'static str,
    /// A key of more bytes may be sorted out of order.
    pub longest_sorted_key: usize,

    // Expressions.
    pub null_test: &'static str,
    pub integer_division: &'static str,
    /// Of 32 bits, of the value's text.
    pub hash: fn(value: &str) -> String,
    /// Follows a hash, so that a product of two does not overflow.
    pub widen_hash: &'static str,
    /// In hex, of a row.
    pub digest: fn(columns: &[String]) -> String,
    pub hex_to_number: fn(digits: &str) -> String,
    /// The value's text, which no collation takes for another.
    pub exact_text: fn(value: &str) -> String,
    /// Whether two values are spelled alike, or both NULL.
    pub is_same: fn(one: &str, other: &str) -> String,
    /// The aggregate that puts a column's texts in a row.
    pub concatenate: fn(column: &str) -> String,
    /// The item of a list at a place from 1, or NULL.
    pub nth: fn(place: &str, items: &str) -> String,
    /// Types to which any cursor of times, and any of numbers, can be cast.
    pub time_type: &'static str,
    pub number_type: &'static str,

    // Queries.
    /// Inner joins that look the rows on the right up from the left, with ON and without.
    pub join_in_order: &'static str,
    pub cross_join_in_order: &'static str,
    /// Ends a subquery that must not be merged into its query.
    pub subquery_fence: &'static str,
    /// Follows a column in ORDER BY, so that it sorts as `<` compares.
    pub ascending: &'static str,
    /// Whether the ORDER BY of a query inside another is dropped.
    pub drops_inner_order: bool,
    /// A number from 0 to 1, which after the statement `seed` is the same for the same rows.
    pub random: &'static str,
    pub seed: &'static str,
    pub now_in_micros: &'static str,
    /// Gives the database, and the schema in which a name is looked for first.
    pub default_schema: &'static str,
    pub view_definition: fn(name: &(String, String)) -> String,
    /// Sums the updated and deleted rows of the tables in an `IN` that follows, once `refresh_counts` has run.
    pub write_counts: &'static str,
    pub refresh_counts: Option<&'static str>,

    // Sessions.
    pub ping: &'static str,
    pub backend_id: &'static str,
    /// Tells the server from others behind the same address.
    pub server_identity: &'static str,
    /// What follows FROM in a query for a backend, unless that has been idle so long.
    pub working_backend: fn(id: u64, idle_seconds: u32) -> String,
    /// What follows SELECT in queries for words on who holds the lock that a backend waits for.
    pub lock_holders: fn(id: u64) -> Vec<String>,
    /// Ends the splits that keep a backend waiting while their clients send nothing, if no timeout does.
    pub end_stalled_splits: Option<fn(id: u64, server: &str) -> String>,
    /// Takes a lock that is tied to no table, and says whether it was free.
    pub try_lock: fn(key: u64) -> String,
    pub statement_timeout: fn(millis: u128) -> String,
    pub lock_timeout: fn(seconds: u64) -> String,
    pub longest_lock_timeout: u64,
    /// Has the server end a connection that falls silent, until `end_silence_timeout` runs after the transaction.
    pub silence_timeout: fn(seconds: u32) -> String,
    pub end_silence_timeout: &'static str,
    /// Has the session see the rows of open transactions. It is for a server that does not show which those are.
    pub read_uncommitted: Option<&'static str>,

    // Loading.
    /// These are run on a new connection of an output, and at the start of each attempt.
    pub writer_settings: fn(lock_seconds: u32) -> String,
    pub begin_attempt: fn(lock_seconds: u32) -> String,
    /// Whether an attempt is one transaction, which a failure aborts and its temporary tables end with. If not, the
    /// stage is filled outside of any.
    pub stages_in_transaction: bool,
    /// Whether rows come and go by COPY, in binary where they can. If not, they come as text and go as a list of
    /// VALUES.
    pub has_copy: bool,
    /// The size of a batch that goes straight into a table.
    pub direct_batch_mebibytes: usize,
    /// Gives the most bytes of a statement that the server takes.
    pub packet_size: &'static str,
    /// Whether a NULL asks a counter for its next number, and a timestamp that is NOT NULL for the present time.
    pub fills_in_nulls: bool,
    /// Words for the tables that can be written exactly once.
    pub transactional_table: &'static str,
    /// What follows the name of a temporary table that a query fills. `key` defines a primary key, for where one is
    /// needed.
    pub temporary_options: fn(key: &str) -> String,
    pub drop_temporary: &'static str,
    /// The options of a table of ASCII text, and a value as its index can look that up.
    pub ascii_options: &'static str,
    pub as_ascii: fn(value: &str) -> String,
    /// Whether a stage has neither a key nor statistics until it is given them.
    pub stage_needs_indexes: bool,
    pub analyze: fn(table: &str) -> String,
    /// Whether the user may set a column, where a statement that names any other would be refused.
    pub may_insert: Option<fn(table: &str, column: &str) -> String>,
    /// Lets an INSERT set a column that always numbers itself.
    pub override_identity: &'static str,
    /// ON CONFLICT names its key, and updates no row twice. Without it there is ON DUPLICATE KEY UPDATE.
    pub has_on_conflict: bool,
    pub has_returning: bool,
    /// Whether UPDATE and DELETE take a join and name what they change in it. If not, UPDATE has FROM.
    pub updates_by_join: bool,
    pub check_deferred: &'static str,
    /// The last value of a column's sequence, where that can fall behind the column. It draws one if none has been drawn.
    pub last_drawn: Option<fn(table: &str, column: &str) -> String>,
    /// Locks the rows of `alias` in a join, and gives their number and the sum of `value`.
    pub lock_and_sum: fn(value: &str, join: &str, alias: &str) -> String,
    /// Keeps all writers out of a table, and gives the number of its rows.
    pub lock_and_count: fn(table: &str) -> String,
    /// A DELETE of rows that refer to each other.
    pub delete_together: fn(delete: &str) -> String,
    /// A query that fails where a policy would hide rows from it.
    pub unfiltered: fn(query: &str) -> String,

    // The ledger and the staging tables.
    pub create_ledger: &'static str,
    pub begin_on_ledger: &'static str,
    /// Readies a new connection to delete a job's notes of its own writes, however long that takes.
    pub begin_on_notes: &'static str,
    pub share_lock: &'static str,
    /// A query of the tables beside the ledger, up to a test of their names.
    pub own_tables: &'static str,
    /// Words for what a user needs to make them.
    pub staging_rights: &'static str,

    // Creating tables.
    pub creator_settings: fn(lock_seconds: u64) -> String,
    /// One request that runs `sql` with a brief wait for its table, and what to run if it fails.
    pub with_brief_wait: fn(sql: &str, lock_seconds: u64) -> (String, String),
    pub table_options: &'static str,
    /// Why the server cannot keep a name as it is.
    pub name_fault: fn(name: &str) -> Option<&'static str>,
    pub system_columns: &'static [&'static str],
    pub ignores_case_of_columns: bool,
}

/// A kind of server, as its dialect.
#[derive(Clone, Copy)]
pub(crate) struct Engine(pub &'static Dialect);

impl std::ops::Deref for Engine {
    type Target = Dialect;

    fn deref(&self) -> &Dialect {
        self.0
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.schemes[0])
    }
}

impl PartialEq for Engine {
    fn eq(&self, other: &Self) -> bool {
        self.schemes == other.schemes
    }
}

impl Engine {
    pub fn identifier(self, name: &str) -> String {
        let mark = self.quote;
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }

    pub fn qualified(self, schema: &str, name: &str) -> String {
        format!("{}.{}", self.identifier(schema), self.identifier(name))
    }

    /// A string that reads the same whether or not the server takes a backslash for an escape.
    pub fn literal(self, text: &str) -> String {
        if text.contains(['\\', '\0']) {
            (self.escaped_literal)(text)
        } else {
            format!("'{}'", text.replace('\'', "''"))
        }
    }

    pub fn is_null(self, column: &str) -> String {
        format!("{column} {}", self.null_test)
    }

    /// The expression for a digest of a row's columns.
    pub fn digest(self, columns: impl Iterator<Item = impl ToString>) -> String {
        (self.digest)(&Vec::from_iter(columns.map(|column| column.to_string())))
    }

    /// The quoted names that a job's `table` may mean, the most literal first.
    pub fn table_names(self, table: &str) -> Vec<String> {
        let mut readings = Vec::new();
        if let Some(parts) = name_parts(table).filter(|parts| parts.len() <= 2) {
            let join = |fold: bool| {
                let part = |(name, quoted): &(String, bool)| match fold && !quoted {
                    true => self.identifier(&name.to_ascii_lowercase()),
                    false => self.identifier(name),
                };
                parts.iter().map(part).collect::<Vec<_>>().join(".")
            };
            readings.extend([join(false), join(self.folds_names)]);
        }
        readings.push(self.identifier(table));
        readings.dedup();
        readings
    }
}

/// The parts of a dotted name, and whether each was in quotes.
pub(crate) fn name_parts(mut text: &str) -> Option<Vec<(String, bool)>> {
    let mut parts = Vec::new();
    loop {
        let mark = text.get(..1).filter(|first| ["\"", "`"].contains(first));
        let ends_part = |at: &usize| mark.is_none_or(|mark| text[..*at].matches(mark).count() % 2 == 0);
        let end = text.match_indices('.').map(|(at, _)| at).find(ends_part).unwrap_or(text.len());
        let name = match mark {
            Some(mark) => text[1..end].strip_suffix(mark)?.replace(&mark.repeat(2), mark),
            None => text[..end].to_owned(),
        };
        parts.push((Some(name).filter(|name| !name.is_empty())?, mark.is_some()));
        match text.get(end + 1..) {
            Some(rest) => text = rest,
            None => return Some(parts),
        }
    }
}

/// The items, with commas between.
pub(crate) fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use crate::mysql::MYSQL;
    use crate::postgres::POSTGRES;

    #[test]
    fn a_table_name_is_tried_as_written_before_it_is_folded() {
        let names = POSTGRES.table_names("Shop.Orders");
        assert_eq!(names, [r#""Shop"."Orders""#, r#""shop"."orders""#, r#""Shop.Orders""#]);
        assert_eq!(POSTGRES.table_names(r#"s."a.""B""#)[0], r#""s"."a.""B""#);
        assert_eq!(MYSQL.table_names("a`; DROP TABLE b"), ["`a``; DROP TABLE b`"]);
        assert_eq!(MYSQL.table_names("é."), ["`é.`"]);
    }
}
