//! Whether the input's server may be a replica of the output's.

use std::collections::HashMap;

use crate::failure::Outcome;
use crate::session::Session;

pub(super) async fn may_be_replica(reader: &mut Session, writer: &mut Session) -> Outcome<bool> {
    let input = Replication::of(reader).await?;
    let output = Replication::of(writer).await?;
    // The members of a cluster, and servers that share their storage, follow no binary log.
    let is_shared = |name: &str| !input.get(name).is_empty() && input.get(name) == output.get(name);
    if is_shared("group_replication_group_name")
        || is_shared("wsrep_cluster_state_uuid")
        || input.get("innodb_read_only") == "ON"
    {
        return Ok(true);
    }
    if output.get("log_bin") == "OFF" {
        return Ok(false);
    }
    let is_mariadb = input.0.contains_key("gtid_slave_pos");
    let sources = if is_mariadb { "SHOW ALL SLAVES STATUS" } else { "SHOW REPLICA STATUS" };
    let has_source = reader.if_allowed(async |reader| reader.first(sources).await).await?.map(|row| row.is_some());
    if has_source == Some(false) {
        return Ok(false);
    }
    // A transaction keeps the id of the server that it began on, through any chain of replicas.
    let applied = input.origins(if is_mariadb { "gtid_slave_pos" } else { "gtid_executed" });
    let mut written = output.origins("gtid_binlog_state");
    written.extend(output.origins("gtid_executed"));
    written.extend([output.get("server_id"), output.get("server_uuid")]);
    Ok(match is_mariadb {
        _ if applied.iter().any(|origin| written.contains(origin)) => true,
        true => applied.is_empty() && has_source.unwrap_or(input.get("slaves_running") != "0"),
        false => input.get("gtid_mode") != "ON" || applied.is_empty() && has_source.is_some(),
    })
}

/// What a server tells any user about its part in replication, by names in lower case.
struct Replication(HashMap<String, String>);

impl Replication {
    async fn of(session: &mut Session) -> Outcome<Self> {
        let names = "WHERE variable_name LIKE 'gtid%' OR variable_name IN ('server_id', 'server_uuid', 'log_bin', \
            'innodb_read_only', 'group_replication_group_name', 'wsrep_cluster_state_uuid', 'slaves_running')";
        let mut rows = session.run(&format!("SHOW GLOBAL VARIABLES {names}")).await?.rows;
        rows.extend(session.run(&format!("SHOW GLOBAL STATUS {names}")).await?.rows);
        let mut values: HashMap<_, _> =
            rows.iter().map(|row| (row.text(0).to_lowercase(), row.text(1).into())).collect();
        // SHOW cuts a long value off.
        if let Some(executed) = values.get_mut("gtid_executed") {
            *executed = session.first("SELECT @@global.gtid_executed").await?.iter().map(|row| row.text(0)).collect();
        }
        Ok(Self(values))
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// The servers in a list of GTIDs, which MySQL writes as `UUID:NUMBERS` and MariaDB as `DOMAIN-SERVER-NUMBER`.
    fn origins(&self, name: &str) -> Vec<&str> {
        let gtids = self.get(name).split(',').map(str::trim);
        gtids.filter_map(|gtid| gtid.split_once(':').map(|(uuid, _)| uuid).or_else(|| gtid.split('-').nth(1))).collect()
    }
}
