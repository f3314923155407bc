//! What PostgreSQL shows of how a cursor's values are drawn, and by whom.

use async_trait::async_trait;

use super::dialect::{OPEN_TRANSACTION, POSTGRES, Postgres};
use crate::adapter::{Cursors, Writers};
use crate::dialect::list;
use crate::failure::Outcome;
use crate::sequence::{IN_BLOCKS, Sequence, check_steps, conventional_names, refusal};
use crate::session::Session;
use crate::table::Origin;

#[async_trait]
impl Cursors for Postgres {
    async fn sequence(&self, session: &mut Session, origin: &Origin) -> Outcome<Option<Sequence>> {
        let literal = |text: &String| POSTGRES.literal(text);
        let [schema, table, column] = [&origin.table.0, &origin.table.1, &origin.column].map(literal);
        let names = list(conventional_names(origin).iter().map(literal));
        let sql = format!(
            "WITH target AS (SELECT attrelid, attnum, relnamespace, pg_attrdef.oid AS default_id, \
             pg_get_expr(adbin, adrelid) AS expression \
           FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid \
           JOIN pg_namespace ON pg_namespace.oid = relnamespace \
           LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) \
           WHERE nspname = {schema} AND relname = {table} AND attname = {column}), \
         tied AS (SELECT objid AS id, TRUE AS fills FROM target JOIN pg_depend \
             ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum) \
             WHERE classid = 'pg_class'::regclass AND default_id IS NULL \
           UNION ALL SELECT refobjid, expression ~ '^nextval\\(.*::regclass\\)$' FROM target JOIN pg_depend \
             ON (classid, objid, refclassid) = ('pg_attrdef'::regclass, default_id, 'pg_class'::regclass) \
           UNION ALL SELECT oid, FALSE FROM target JOIN pg_class USING (relnamespace) \
             WHERE relname IN ({names}) AND default_id IS NULL \
             AND EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND indkey[0] = attnum)) \
         SELECT seqrelid::regclass, seqincrement, seqcycle, seqcache, fills, seqrelid, attrelid \
         FROM target, tied JOIN pg_sequence ON seqrelid = id ORDER BY fills DESC"
        );
        let Some(row) = session.first(&sql).await? else { return Ok(None) };
        check_steps(row.text(0), row.number(1), row.flag(2))?;
        if row.number::<i64>(3) > 1 {
            return Err(refusal(row.text(0), &format!("has a CACHE above 1, {IN_BLOCKS}; set CACHE 1")).into());
        }
        if !row.flag(4) {
            return Ok(None);
        }
        let last = format!("SELECT last_value - (NOT is_called)::int FROM {}", row.text(0));
        let last = session.first_if_allowed(&last).await?.map(|last| last.number(0));
        Ok(Some(Sequence { last, relations: Some(list([row.text(5), row.text(6)])) }))
    }

    async fn is_drawing(&self, session: &mut Session, relations: &str) -> Outcome<bool> {
        let sql = format!(
            "SELECT 1 FROM pg_locks JOIN pg_sequence ON seqrelid = relation \
             JOIN pg_database ON pg_database.oid = database \
         WHERE mode = 'RowExclusiveLock' AND relation IN ({relations}) AND datname = current_database()"
        );
        Ok(session.first(&sql).await?.is_some())
    }

    async fn writers(&self, session: &mut Session, relations: Option<String>) -> Outcome<Writers> {
        let origin = "SELECT pg_is_in_recovery(), EXISTS (SELECT FROM pg_locks \
            JOIN pg_class ON pg_class.oid = relation WHERE pid = pg_backend_pid() \
            AND (relkind IN ('f', 'm') OR relation IN (SELECT srrelid FROM pg_subscription_rel)))";
        let origin = session.first(origin).await?;
        let lock = match relations {
            // Whoever draws from a sequence holds this lock on it until the transaction ends.
            Some(relations) => format!("mode = 'RowExclusiveLock' AND relation IN ({relations})"),
            // `now()` is the time of a transaction's start, so even one that has only read so far may write an old
            // value.
            None => "locktype = 'virtualxid'".into(),
        };
        // Autovacuum has no user. A MapJob that writes takes a transaction id with its first statement.
        let open = format!(
            "SELECT DISTINCT virtualtransaction AS id, pid::text AS name, {OPEN_TRANSACTION} AS about, \
               application_name = 'mapjob' AND backend_xid IS NULL AS is_reader \
             FROM pg_locks JOIN pg_stat_activity USING (pid) \
             WHERE {lock} AND datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()"
        );
        // One of those may have been prepared meanwhile, and so has not ended.
        let prepared = "SELECT transaction::text AS id, transaction::text AS name, \
            concat('the prepared transaction ', quote_literal(gid)) AS about, FALSE AS is_reader \
            FROM pg_prepared_xacts WHERE database = current_database()";
        Ok(match origin {
            Some(row) if row.flag(0) => Err("a standby does not know which transactions are open on its primary"),
            Some(row) if row.flag(1) => {
                Err("the rows of a foreign table, a materialized view or a subscription are committed elsewhere first")
            }
            _ => Ok(vec![open, prepared.into()]),
        })
    }

    fn generation_queries(&self, origins: &[Origin]) -> [Option<String>; 3] {
        let literal = |text: &str| POSTGRES.literal(text);
        let name = |origin: &Origin| format!("({}, {})", literal(&origin.table.0), literal(&origin.table.1));
        let tables = format!(
            "SELECT pg_class.oid FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace \
             WHERE (nspname, relname) IN ({})",
            list(origins.iter().map(name))
        );
        let sequences = format!(
            "SELECT seqrelid FROM pg_sequence JOIN pg_depend ON objid = seqrelid \
             WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid IN ({tables})"
        );
        let nodes = |relations: &str| {
            format!("SELECT relfilenode FROM pg_class WHERE oid IN ({relations}) AND relfilenode <> 0 ORDER BY 1")
        };
        [Some(nodes(&tables)), Some(nodes(&sequences)), None]
    }

    async fn ledger_schemas(&self, session: &mut Session, _: &[Origin]) -> Outcome<Vec<String>> {
        session.texts("SELECT schemaname FROM pg_tables WHERE tablename = 'mapjob_ledger'").await
    }
}
