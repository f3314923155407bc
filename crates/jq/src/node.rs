//! A filter as the evaluator takes it: a tree whose names have been resolved.

use std::collections::HashMap;
use std::ops::Index;

use crate::arithmetic::Operator;
use crate::builtins::Native;
use crate::value::number::Operation;
use crate::value::{Array, Number, Object, Text, Value};

/// The nodes are kept in one list, so that dropping a deep tree needs no deep stack.
#[derive(Default)]
pub(crate) struct Tree {
    pub nodes: Vec<Node>,
    pub root: NodeId,
    /// The body of each function.
    pub functions: Vec<NodeId>,
    /// Arrays and objects of literals, which each thread builds once. Each uses only earlier ones.
    pub constants: Vec<Constant>,
    /// Each literal key that `has` is called with.
    pub asked_keys: Vec<String>,
    /// Whether the filter itself asks for text with no quotes.
    pub calls_raw: bool,
    /// Whether a function must tell bytes from the text of their base64.
    pub reads_bytes: bool,
    /// The name in each call of a function that the filter has not declared itself.
    pub builtin_names: HashMap<NodeId, String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeId(usize);

impl Tree {
    pub fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    /// The parts of `a | b | c`, in order, but for any `.`.
    pub fn stages(&self) -> Vec<NodeId> {
        let (mut stages, mut waiting) = (Vec::new(), vec![self.root]);
        while let Some(id) = waiting.pop() {
            match self[id] {
                Node::Pipe(left, right) => waiting.extend([right, left]),
                Node::Identity => {}
                _ => stages.push(id),
            }
        }
        stages
    }

    /// The condition of `select(condition)`.
    pub fn as_select(&self, id: NodeId) -> Option<NodeId> {
        let Node::If { condition, then, otherwise } = self[id] else { return None };
        matches!((&self[then], &self[otherwise]), (Node::Identity, Node::Empty)).then_some(condition)
    }

    /// The items of `a, b, c`, or the node alone.
    pub fn items_of(&self, id: NodeId) -> impl Iterator<Item = NodeId> + Clone {
        let (others, last) =
            if let Node::Comma { others, last } = &self[id] { (&others[..], *last) } else { (&[][..], id) };
        others.iter().copied().chain([last])
    }

    /// The name in `.name`.
    pub fn as_field(&self, id: NodeId) -> Option<&str> {
        let Node::Access { target, step: Step::Field(name), .. } = &self[id] else { return None };
        matches!(self[*target], Node::Identity).then_some(name)
    }

    /// The names in `.a, .b`.
    pub fn as_fields(&self, id: NodeId) -> Option<Vec<&str>> {
        self.items_of(id).map(|item| self.as_field(item)).collect()
    }

    /// The name of the built-in function that the node calls.
    pub fn as_builtin(&self, id: NodeId) -> Option<&str> {
        self.builtin_names.get(&id).map(String::as_str)
    }

    pub fn asks_for(&self, key: &str) -> bool {
        self.asked_keys.iter().any(|asked| asked == key)
    }

    pub fn as_string(&self, id: NodeId) -> Option<&str> {
        if let Node::Literal(Literal::String(text)) = &self[id] { Some(text) } else { None }
    }

    /// The values of [`Self::constants`].
    pub fn build_constants(&self) -> Vec<Value<'_>> {
        let mut built: Vec<Value<'_>> = Vec::new();
        for constant in &self.constants {
            let value = |id: &NodeId| match &self[*id] {
                Node::Literal(literal) => literal.value(),
                Node::Constant(earlier) => built[*earlier].clone(),
                _ => unreachable!("a constant is made of constants"),
            };
            built.push(match constant {
                Constant::Array(items) => Array::from(items.iter().map(value).collect::<Vec<_>>()).into(),
                Constant::Object(members) => {
                    members.iter().map(|(key, id)| (key.as_str().into(), value(id))).collect::<Object>().into()
                }
            });
        }
        built
    }
}

pub(crate) enum Constant {
    Array(Vec<NodeId>),
    Object(Vec<(String, NodeId)>),
}

impl Index<NodeId> for Tree {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

/// Variables, parameters and labels are named by `up`: how many of them were bound later and are still in scope.
pub(crate) enum Node {
    Identity,
    Empty,
    Literal(Literal),
    Constant(usize),
    Environment,
    Variable {
        up: usize,
    },
    /// A step into the results of `target`. If it `is_optional`, its own error gives no result.
    Access {
        target: NodeId,
        step: Step,
        is_optional: bool,
    },
    /// `..`
    Descendants,
    Pipe(NodeId, NodeId),
    /// `others, last`
    Comma {
        others: Vec<NodeId>,
        last: NodeId,
    },
    If {
        condition: NodeId,
        then: NodeId,
        otherwise: NodeId,
    },
    /// `//`
    Alternative(NodeId, NodeId),
    Try {
        body: NodeId,
        handler: NodeId,
    },
    Binary(NodeId, Operator, NodeId),
    Array(NodeId),
    Object(Vec<(NodeId, NodeId)>),
    /// The value of a member such as `{"a\(f)"}`: what the input has at each key that was computed.
    AtKey,
    /// `source as PATTERN | body`
    Bind {
        source: NodeId,
        binding: Binding,
        body: NodeId,
    },
    Reduce(Fold),
    Foreach {
        fold: Fold,
        extract: NodeId,
    },
    Label(NodeId),
    Break {
        up: usize,
    },
    /// `up` leads to the scope in which the function was defined.
    Call {
        function: usize,
        up: usize,
        arguments: Vec<NodeId>,
    },
    Parameter {
        up: usize,
    },
    Native(Native, Vec<NodeId>),
    /// `paths |= update`
    Modify {
        paths: NodeId,
        update: NodeId,
    },
    /// `paths = value`, `paths += value` and the like.
    Assign {
        paths: NodeId,
        assignment: Assignment,
        value: NodeId,
    },
    Path(NodeId),
    GetPath(NodeId),
    /// `limit`, for a count above zero.
    Take {
        count: NodeId,
        source: NodeId,
    },
    Range {
        from: NodeId,
        to: NodeId,
    },
    /// `sub` and `gsub`.
    Substitute {
        pattern: NodeId,
        flags: NodeId,
        replacement: NodeId,
    },
}

pub(crate) enum Step {
    /// `.name`, and `.["name"]` too.
    Field(String),
    Index(NodeId),
    Slice(NodeId, NodeId),
    Each,
}

#[derive(Clone, Copy)]
pub(crate) enum Assignment {
    Replace,
    Calculate(Operation),
    /// `//=`
    Default,
}

/// `source as PATTERN (start; update)`
pub(crate) struct Fold {
    pub source: NodeId,
    pub binding: Binding,
    pub start: NodeId,
    pub update: NodeId,
}

pub(crate) enum Binding {
    Variable,
    /// Several patterns are alternatives, written with `?//`.
    Patterns(Vec<Pattern>),
}

/// Takes a value apart into a list of parts. The value itself is the first.
#[derive(Default)]
pub(crate) struct Pattern {
    /// Each adds a part: an earlier one, indexed by a key.
    pub steps: Vec<(usize, NodeId)>,
    /// The part for each variable of the binding. One that only another alternative names is null.
    pub variables: Vec<Option<usize>>,
}

/// A value that threads can share.
pub(crate) enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Digits(String),
    String(String),
}

impl Literal {
    #[inline]
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => Value::Bool(*truth),
            Self::Int(whole) => Number::Int(*whole).into(),
            Self::Float(float) => Number::Float(*float).into(),
            Self::Digits(digits) => Number::Digits(Text::Borrowed(digits)).into(),
            Self::String(text) => text.as_str().into(),
        }
    }
}

impl From<Number<'_>> for Literal {
    fn from(number: Number<'_>) -> Self {
        match number {
            Number::Int(whole) => Self::Int(whole),
            Number::Float(float) => Self::Float(float),
            Number::Digits(digits) | Number::Exact(digits) => Self::Digits(digits.to_string()),
        }
    }
}
