//! A compiled filter.

use mapjob_model::Pushdown;

use crate::expected::Subject;
use crate::json::{Reader, to_text};
use crate::node::{Literal, Node, Step, Tree};
use crate::{expected, fields, limits, parse, predicate};

/// A filter, checked and ready to run.
pub struct Program {
    pub(crate) tree: Tree,
    /// The only fields of a record that the filter can look at, if they are known.
    pub(crate) fields: Option<Vec<String>>,
    expected: Vec<String>,
    pub(crate) has_argument: bool,
}

impl Program {
    /// The error says what is wrong with the filter, and where.
    pub fn compile(filter: &str) -> Result<Self, String> {
        limits::with_stack(|| parse::parse(filter).map(Self::of))
    }

    pub(crate) fn of(tree: Tree) -> Self {
        let expected = expected::explore(&tree, Subject::default(), false).read;
        let fields = fields::read_by(&tree);
        Self { fields, expected, tree, has_argument: false }
    }

    /// A filter that may use `$name`, as under `jq --argjson`. It takes the general path.
    pub fn compile_with_argument(filter: &str, name: &str) -> Result<Self, String> {
        if let Ok(program) = Self::compile(filter) {
            return Ok(program);
        }
        let program = limits::with_stack(|| parse::parse_with(filter, &[name]).map(Self::of))?;
        Ok(Self { fields: None, has_argument: true, ..program })
    }

    /// What the filter can do without, where records are objects.
    pub fn pushdown(&self) -> Pushdown {
        let columns = limits::with_stack(|| fields::needed_by(&self.tree, self.tree.root));
        let columns = columns.map(|names| names.into_iter().map(String::from).collect());
        Pushdown { columns, predicate: predicate::of_leading_selects(&self.tree), ..Pushdown::default() }
    }

    /// The fields that the filter surely reads from the record itself, and cannot do without.
    pub fn expected_fields(&self) -> &[String] {
        &self.expected
    }

    /// The same of records with columns, which may be in its argument or in a batch. It adds those that the filter
    /// deletes or updates.
    pub fn expected_fields_of(&self, subject: Subject) -> Vec<String> {
        limits::with_stack(|| expected::explore(&self.tree, subject, true).read)
    }

    /// The fields that the filter sets in the record itself, whether or not that has them.
    pub fn assigned_fields_of(&self, subject: Subject) -> Vec<String> {
        limits::with_stack(|| expected::explore(&self.tree, subject, true).assigned)
    }

    /// A field that the filter reads from an object which it has built without one, as in `{id} | .email`.
    pub fn dropped_field(&self) -> Option<String> {
        limits::with_stack(|| expected::explore(&self.tree, Subject::default(), true).dropped.into_iter().next())
    }

    /// Each name that the filter spells, as a field or as a string.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tree.nodes.iter().filter_map(|node| match node {
            Node::Access { step: Step::Field(name), .. } | Node::Literal(Literal::String(name)) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Whether a result may be a bare text, and no JSON.
    pub fn calls_raw(&self) -> bool {
        self.tree.calls_raw
    }

    /// Whether the filter may look at a U+FFFD of the record, or for a key in whose place the record has one.
    pub fn may_see_malformed(&self, record: &str) -> bool {
        let Some(fields) = self.fields.as_deref() else { return true };
        let is_whole = || {
            let seen = to_text(Reader::borrowing(record).value(Some(fields)).ok()?).ok()?;
            Some(!seen.contains(char::REPLACEMENT_CHARACTER))
        };
        !fields.iter().all(|name| name.is_ascii()) || limits::with_stack(is_whole) != Some(true)
    }

    /// Whether records take the direct path, on which only the fields that the filter names are built.
    pub fn is_direct(&self) -> bool {
        self.fields.is_some()
    }
}
