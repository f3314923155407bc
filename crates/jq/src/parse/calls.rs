//! Resolves a call: to a function of the filter or the prelude, to a node of its own, or to a native function.

use super::Parser;
use super::scanner::Result;
use crate::builtins::{self, Search};
use crate::node::{Constant, Literal, Node, NodeId, Step};

/// The functions that [`Parser::special_form`] knows.
const SPECIAL_FORMS: [(&str, usize); 11] = [
    ("builtins", 0),
    ("empty", 0),
    ("env", 0),
    ("first", 1),
    ("getpath", 1),
    ("map", 1),
    ("not", 0),
    ("path", 1),
    ("range", 2),
    ("recurse", 0),
    ("select", 1),
];

impl Parser<'_> {
    pub(super) fn call(&mut self, name: &str, arguments: Vec<NodeId>) -> Result<NodeId> {
        let defined = self.names.call(name, false, &arguments);
        let is_builtin = !defined.as_ref().is_some_and(|(_, is_filters_own)| *is_filters_own);
        if is_builtin {
            self.check_regex(name, &arguments)?;
        }
        match (name, &defined) {
            ("raw" | "tobytes", _) if is_builtin => self.tree.calls_raw = true,
            ("sha256" | "md5" | "decode_base64" | "format", _) => self.tree.reads_bytes = true,
            ("has", None) => {
                let key = arguments.first().and_then(|key| self.tree.as_string(*key)).map(String::from);
                self.tree.asked_keys.extend(key);
            }
            _ => {}
        }
        let arity = arguments.len();
        let node = defined.map(|(node, _)| node).or_else(|| self.special_form(name, &arguments));
        match node.or_else(|| Some(Node::Native(builtins::function(name, arity)?, arguments))) {
            Some(node) => {
                let id = self.add(node);
                self.tree.builtin_names.extend(is_builtin.then(|| (id, name.into())));
                Ok(id)
            }
            None => Err(match name {
                "input" | "inputs" | "input_line_number" => {
                    format!("{name}/{arity} is not available: a filter sees one record at a time")
                }
                "modulemeta" | "get_search_list" | "get_jq_origin" | "get_prog_origin" => {
                    format!("{name}/{arity} is not available: a filter cannot import or include files")
                }
                _ if arity == 0 && self.scanner.has_hyphenated(name) => {
                    format!(
                        r#"{}/0 is not defined; a field with a hyphen is written ."a-b""#,
                        &name[..name.len().min(100)]
                    )
                }
                _ => format!("{}/{arity} is not defined", &name[..name.len().min(100)]),
            }),
        }
    }

    /// The left side of a pipe. In `unique | length` and the like, the order of cells cannot give a wrong result.
    pub(super) fn unordered_if_counted(&mut self, left: NodeId, right: NodeId) -> Result<NodeId> {
        let next = if let Node::Pipe(first, _) = self.tree[right] { first } else { right };
        let name = |id| self.tree.as_builtin(id);
        match (name(left), name(next), &self.tree[left]) {
            (
                Some("unique" | "unique_by" | "group_by"),
                Some("length"),
                Node::Native(_, keys) | Node::Call { arguments: keys, .. },
            ) => self.call("_distinct", keys.clone()),
            _ => Ok(left),
        }
    }

    /// `@name`.
    pub(super) fn format(&mut self, name: &str) -> Result<NodeId> {
        self.tree.reads_bytes |= name == "base64d";
        let defined = self.names.call(name, true, &[]).map(|(node, _)| node);
        let node = defined.or_else(|| Some(Node::Native(builtins::format(name)?, Vec::new())));
        node.map(|node| self.add(node)).ok_or_else(|| format!("@{} is not a format", &name[..name.len().min(100)]))
    }

    fn special_form(&mut self, name: &str, arguments: &[NodeId]) -> Option<Node> {
        Some(match (name, arguments) {
            ("empty", []) => Node::Empty,
            ("env", []) => Node::Environment,
            ("recurse", []) => Node::Descendants,
            ("not", []) => {
                let [then, otherwise] = [false, true].map(|truth| self.literal(Literal::Bool(truth)));
                Node::If { condition: self.add(Node::Identity), then, otherwise }
            }
            ("select", &[condition]) => {
                Node::If { condition, then: self.add(Node::Identity), otherwise: self.add(Node::Empty) }
            }
            ("map", &[each]) => {
                let target = self.add(Node::Identity);
                let items = self.add(Node::Access { target, step: Step::Each, is_optional: false });
                Node::Array(self.add(Node::Pipe(items, each)))
            }
            ("path", &[paths]) => Node::Path(paths),
            ("getpath", &[path]) => Node::GetPath(path),
            ("first", &[source]) => Node::Take { count: self.literal(Literal::Int(1)), source },
            ("_take", &[count, source]) => Node::Take { count, source },
            ("range", &[from, to]) => Node::Range { from, to },
            ("_substitute", &[pattern, flags, replacement]) => Node::Substitute { pattern, flags, replacement },
            ("builtins", []) => {
                let all = self.names.prelude().chain(SPECIAL_FORMS).chain(builtins::signatures());
                let public = all.filter(|(name, _)| !name.starts_with('_'));
                let names: Vec<_> = public.map(|(name, arity)| Literal::String(format!("{name}/{arity}"))).collect();
                let items = names.into_iter().map(|name| self.literal(name)).collect();
                Node::Pipe(self.add(Node::Identity), self.constant(Constant::Array(items)))
            }
            _ => return None,
        })
    }

    /// A regular expression that is spelled out, and does not compile, would fail on every record.
    fn check_regex(&self, name: &str, arguments: &[NodeId]) -> Result<()> {
        let (pattern, flags) = match (name, arguments) {
            ("test" | "match" | "capture" | "scan" | "splits", [pattern]) | ("sub" | "gsub", [pattern, _]) => {
                (pattern, Some(""))
            }
            ("test" | "match" | "capture" | "scan" | "splits" | "split", [pattern, flags])
            | ("sub" | "gsub", [pattern, _, flags]) => (pattern, self.tree.as_string(*flags)),
            _ => return Ok(()),
        };
        match self.tree.as_string(*pattern).zip(flags).map(|(pattern, flags)| Search::new(pattern, flags)) {
            Some(Err(why)) => Err(format!("in {name}/{}: {why}", arguments.len())),
            _ => Ok(()),
        }
    }
}
