//! Finds a field that is read after `with_entries` has changed the keys, and that no column becomes.

use crate::builtins::{Context, Globals};
use crate::eval::Machine;
use crate::host::Quiet;
use crate::node::{Node, NodeId, Tree};
use crate::shape::EntryFilter;
use crate::stop::Stop;
use crate::value::{Object, Value};
use crate::{Program, Subject, expected, fields, with_stack};

/// So many keys may come of one.
const MOST_KEYS: usize = 100;

impl Program {
    /// The fields that the filter cannot do without once it has changed a record's keys, and that none of `columns` gives.
    pub fn fields_lost_in_renaming(&self, columns: &[&str]) -> Vec<String> {
        let tree = &self.tree;
        // The new keys may then depend on more than the old ones.
        if self.has_argument
            || tree.nodes.iter().any(|node| matches!(node, Node::Environment))
            || tree.builtin_names.values().any(|name| name == "input_filename")
        {
            return Vec::new();
        }
        with_stack(|| {
            let constants = tree.build_constants();
            let globals = Globals::new([]);
            let machine = Machine::new(tree, &constants, Context { globals: &globals, host: &Quiet, record: "" });
            let mut read = expected::explore(tree, Subject::default(), true).renamed;
            read.retain(|read| {
                let old = columns.iter().chain(&read.set).map(|key| key.to_string()).collect();
                let rename = |keys, EntryFilter { node, variables }: &EntryFilter| {
                    Renamer { tree, machine: &machine, variables }.all(*node, keys)
                };
                read.filters.iter().try_fold(old, rename).is_some_and(|new| new.iter().all(|key| key != read.field))
            });
            read.into_iter().map(|read| read.field.into()).collect()
        })
    }
}

/// Works out the keys that entries may have after a filter, whatever their values. `None` stands for any.
struct Renamer<'m, 'a> {
    tree: &'a Tree,
    machine: &'m Machine<'a>,
    variables: &'m [NodeId],
}

impl<'a> Renamer<'_, 'a> {
    fn all(&self, id: NodeId, keys: Vec<String>) -> Option<Vec<String>> {
        let mut new = keys.into_iter().map(|key| self.one(id, key)).collect::<Option<Vec<_>>>()?.concat();
        new.sort_unstable();
        new.dedup();
        Some(new)
    }

    fn one(&self, id: NodeId, key: String) -> Option<Vec<String>> {
        let tree = self.tree;
        let changed = |paths: &NodeId| tree.as_field(*paths);
        let values = match &tree[id] {
            Node::Identity => return Some(vec![key]),
            Node::Empty => return Some(Vec::new()),
            Node::Pipe(left, right) => return self.all(*right, self.one(*left, key)?),
            Node::If { condition, then, otherwise } => {
                return match self.of_key(*condition, &key).as_deref() {
                    Some([truth]) => self.one(if truth.is_true() { *then } else { *otherwise }, key),
                    _ => Some([self.one(*then, key.clone())?, self.one(*otherwise, key)?].concat()),
                };
            }
            Node::Assign { paths, .. } | Node::Modify { paths, .. } if changed(paths) == Some("value") => {
                return Some(vec![key]);
            }
            Node::Assign { paths, value, .. } if changed(paths) == Some("key") => {
                self.of_key(*value, &key)?;
                self.keys_of_results(id, &key)?
            }
            Node::Modify { paths, .. } if changed(paths) == Some("key") => self.keys_of_results(id, &key)?,
            Node::Object(members) => {
                let (_, value) = members.iter().rfind(|(name, _)| tree.as_string(*name) == Some("key"))?;
                self.of_key(*value, &key)?
            }
            _ => return None,
        };
        values.iter().map(|value| value.as_str().map(String::from)).collect()
    }

    /// The results of a node that looks at nothing of an entry but its key.
    fn of_key(&self, id: NodeId, key: &str) -> Option<Vec<Value<'a>>> {
        let reads_only_key = fields::needed_by(self.tree, id)?.iter().all(|field| *field == "key");
        reads_only_key.then(|| self.results(id, key))?
    }

    fn keys_of_results(&self, id: NodeId, key: &str) -> Option<Vec<Value<'a>>> {
        self.results(id, key)?.iter().map(|entry| crate::path::field(entry, "key").ok()).collect()
    }

    fn results(&self, id: NodeId, key: &str) -> Option<Vec<Value<'a>>> {
        let entry: Object<'a> = [("key".into(), key.to_string().into())].into_iter().collect();
        let value = |constant: &NodeId| self.run(*constant, Vec::new(), Value::Null)?.pop();
        self.run(id, self.variables.iter().map(value).collect::<Option<_>>()?, entry.into())
    }

    fn run(&self, id: NodeId, variables: Vec<Value<'a>>, input: Value<'a>) -> Option<Vec<Value<'a>>> {
        let mut results = Vec::new();
        let mut keep = |result| {
            results.push(result);
            if results.len() > MOST_KEYS { Err(Box::new(Stop::Enough)) } else { Ok(()) }
        };
        self.machine.each_result(id, variables.into_iter(), input, &mut keep).ok()?;
        Some(results)
    }
}
