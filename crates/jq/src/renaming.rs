//! Finds a field that is read after `with_entries(.key |= ...)`, and that no column becomes.

use crate::builtins::{Context, Surroundings};
use crate::eval::Machine;
use crate::expected::{self, Subject};
use crate::node::Node;
use crate::{Host, Program, with_stack};

struct Quiet;

impl Host for Quiet {}

impl Program {
    /// The fields that the filter cannot do without once it has changed a record's keys, and that none of `columns` gives.
    pub fn fields_lost_in_renaming(&self, subject: Subject, columns: &[&str]) -> Vec<String> {
        // The new keys may then depend on more than the old ones.
        if self.has_argument || self.tree.nodes.iter().any(|node| matches!(node, Node::Environment)) {
            return Vec::new();
        }
        with_stack(|| {
            let constants = self.tree.build_constants();
            let surroundings = Surroundings::new([]);
            let context = Context { surroundings: &surroundings, host: &Quiet, record: "" };
            let machine = Machine::new(&self.tree, &constants, context);
            let mut read = expected::renamed(&self.tree, subject);
            read.retain(|(filter, field)| {
                columns.iter().all(|column| match machine.run_node(*filter, (*column).into()) {
                    Ok(Some(key)) => key.as_str().is_some_and(|key| key != *field),
                    Ok(None) | Err(_) => false,
                })
            });
            read.into_iter().map(|(_, field)| field.into()).collect()
        })
    }
}
