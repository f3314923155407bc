//! From a filter's text to its tree, in one pass. This file has the forms that join terms: definitions, pipes, bindings
//! and operators.

mod calls;
mod names;
mod patterns;
mod scanner;
mod terms;

use self::names::{Name, Names};
use self::scanner::{Result, Scanner};
use crate::arithmetic::Operator;
use crate::limits::StackLimit;
use crate::node::{Assignment, Binding, Literal, Node, NodeId, Tree};
use crate::value::number::Operation;

const PRELUDE: [&str; 2] = [include_str!("../builtins/prelude.jq"), include_str!("../builtins/extensions.jq")];

struct Parser<'s> {
    scanner: Scanner<'s>,
    tree: Tree,
    names: Names<'s>,
    stack: StackLimit,
}

/// The error says what is wrong, and where.
pub(crate) fn parse(filter: &str) -> Result<Tree> {
    parse_with(filter, &[])
}

/// The same, for a filter that starts with `variables` bound.
pub(crate) fn parse_with<'s>(filter: &'s str, variables: &[&'s str]) -> Result<Tree> {
    let (tree, names, stack) = (Tree::default(), Names::default(), StackLimit::from_here());
    let mut parser = Parser { scanner: Scanner::new(""), tree, names, stack };
    for definitions in PRELUDE {
        parser.scanner = Scanner::new(definitions);
        while !parser.scanner.is_at_end() {
            parser.scanner.expect("def").and_then(|()| parser.definition())?;
        }
    }
    parser.names.end_prelude();
    parser.tree.calls_raw = false;
    parser.tree.reads_bytes = false;
    parser.names.declare_variables(variables);
    parser.scanner = Scanner::new(filter);
    if matches!(parser.scanner.peek(), "import" | "include" | "module") {
        return Err(format!("`{}` is not available: a filter cannot import or include files", parser.scanner.peek()));
    }
    parser.tree.root = parser.pipeline(true)?;
    if parser.scanner.is_at_end() { Ok(parser.tree) } else { parser.scanner.expected("an operator or the end") }
}

#[derive(Clone, Copy)]
enum Infix {
    Alternative,
    Modify,
    Assign(Assignment),
    Or,
    And,
    Binary(Operator),
}

#[derive(Clone, Copy, PartialEq)]
enum Grouping {
    Left,
    Right,
    None,
}

/// An operator, how tightly it binds, and how it groups with others of its level.
fn infix(token: &str) -> Option<(Infix, u8, Grouping)> {
    let assign = |assignment| (Infix::Assign(assignment), 2, Grouping::None);
    let compare = |operator| (Infix::Binary(operator), 5, Grouping::None);
    let calculate = |operation, level| (Infix::Binary(Operator::Arithmetic(operation)), level, Grouping::Left);
    Some(match token {
        "//" => (Infix::Alternative, 1, Grouping::Right),
        "|=" => (Infix::Modify, 2, Grouping::None),
        "=" => assign(Assignment::Replace),
        "//=" => assign(Assignment::Default),
        "+=" => assign(Assignment::Calculate(Operation::Add)),
        "-=" => assign(Assignment::Calculate(Operation::Subtract)),
        "*=" => assign(Assignment::Calculate(Operation::Multiply)),
        "/=" => assign(Assignment::Calculate(Operation::Divide)),
        "%=" => assign(Assignment::Calculate(Operation::Remainder)),
        "or" => (Infix::Or, 3, Grouping::Left),
        "and" => (Infix::And, 4, Grouping::Left),
        "==" => compare(Operator::Equal),
        "!=" => compare(Operator::NotEqual),
        "<" => compare(Operator::Less),
        "<=" => compare(Operator::LessOrEqual),
        ">" => compare(Operator::Greater),
        ">=" => compare(Operator::GreaterOrEqual),
        "+" => calculate(Operation::Add, 6),
        "-" => calculate(Operation::Subtract, 6),
        "*" => calculate(Operation::Multiply, 7),
        "/" => calculate(Operation::Divide, 7),
        "%" => calculate(Operation::Remainder, 7),
        _ => return None,
    })
}

impl Parser<'_> {
    fn add(&mut self, node: Node) -> NodeId {
        self.tree.add(node)
    }

    fn literal(&mut self, literal: Literal) -> NodeId {
        self.add(Node::Literal(literal))
    }

    /// Runs `parse`, and then forgets the names that it has declared.
    fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let known = self.names.len();
        let parsed = parse(self);
        self.names.truncate(known);
        parsed
    }

    /// A whole filter, up to `close`.
    fn filter_until(&mut self, close: &str) -> Result<NodeId> {
        let filter = self.pipeline(true)?;
        self.scanner.expect(close).map(|()| filter)
    }

    /// `a, b | c`. In the value of an object's member a comma ends it.
    fn pipeline(&mut self, takes_commas: bool) -> Result<NodeId> {
        let mut others = Vec::new();
        let mut last = self.stage(takes_commas)?;
        while takes_commas && self.scanner.eat(",") {
            others.push(std::mem::replace(&mut last, self.stage(true)?));
        }
        let left = if others.is_empty() { last } else { self.add(Node::Comma { others, last }) };
        if !self.scanner.eat("|") {
            return Ok(left);
        }
        let right = self.pipeline(takes_commas)?;
        let left = self.unordered_if_counted(left, right)?;
        Ok(self.add(Node::Pipe(left, right)))
    }

    /// An expression, or a form that declares a name for all the rest of the pipeline.
    fn stage(&mut self, takes_commas: bool) -> Result<NodeId> {
        self.check_depth()?;
        self.scoped(|parser| {
            if parser.scanner.eat("def") {
                parser.definition()?;
                return parser.pipeline(takes_commas);
            }
            if parser.scanner.eat("label") {
                let name = parser.variable_name()?;
                parser.names.declare(Name::Label(name));
                parser.scanner.expect("|")?;
                return parser.pipeline(takes_commas).map(|body| parser.add(Node::Label(body)));
            }
            let source = parser.expression(0)?;
            if !parser.scanner.eat("as") {
                return Ok(source);
            }
            let (binding, variables) = parser.binding()?;
            parser.names.declare_variables(&variables);
            parser.scanner.expect("|")?;
            parser.pipeline(takes_commas).map(|body| parser.add(Node::Bind { source, binding, body }))
        })
    }

    fn check_depth(&self) -> Result<()> {
        self.stack.check().map_err(|_| "it is nested too deeply".into())
    }

    /// Terms joined by operators that bind at least as tightly as `level`.
    fn expression(&mut self, level: u8) -> Result<NodeId> {
        let mut left = self.term()?;
        let mut unchained = None;
        while let Some((operator, own, grouping)) = infix(self.scanner.peek()).filter(|found| found.1 >= level) {
            if unchained == Some(own) {
                return self.scanner.expected("parentheses around one of two comparisons or assignments");
            }
            self.scanner.expect(self.scanner.peek())?;
            let right = self.expression(own + u8::from(grouping != Grouping::Right))?;
            left = self.join(left, operator, right);
            unchained = (grouping == Grouping::None).then_some(own);
        }
        Ok(left)
    }

    fn join(&mut self, left: NodeId, operator: Infix, right: NodeId) -> NodeId {
        let node = match operator {
            Infix::Alternative => Node::Alternative(left, right),
            Infix::Modify => Node::Modify { paths: left, update: right },
            Infix::Assign(assignment) => Node::Assign { paths: left, assignment, value: right },
            Infix::Binary(operator) => Node::Binary(left, operator, right),
            Infix::Or | Infix::And => {
                let [yes, no] = [true, false].map(|truth| self.literal(Literal::Bool(truth)));
                let by_right = self.add(Node::If { condition: right, then: yes, otherwise: no });
                let (then, otherwise) = if matches!(operator, Infix::Or) { (yes, by_right) } else { (by_right, no) };
                Node::If { condition: left, then, otherwise }
            }
        };
        self.add(node)
    }

    /// What follows `def`. The function stays declared.
    fn definition(&mut self) -> Result<()> {
        let is_format = self.scanner.starts_with('@');
        let Some(name) = self.scanner.name(if is_format { "@" } else { "" }) else {
            return self.scanner.expected("the function's name");
        };
        let mut parameters = Vec::new();
        if self.scanner.eat("(") {
            while parameters.is_empty() || self.scanner.eat(";") {
                let is_variable = self.scanner.starts_with('$');
                let Some(name) = self.scanner.name(if is_variable { "$" } else { "" }) else {
                    return self.scanner.expected("a parameter");
                };
                parameters.push((name, is_variable));
            }
            self.scanner.expect(")")?;
        }
        self.scanner.expect(":")?;
        let function = self.tree.functions.len();
        self.tree.functions.push(NodeId::default());
        self.names.declare(Name::Function { name, is_format, arity: parameters.len(), function });
        self.tree.functions[function] = self.scoped(|parser| {
            parameters.iter().for_each(|(name, _)| parser.names.declare(Name::Parameter(name)));
            // `def f($a): body` means `def f(a): a as $a | body`.
            let mut sources = Vec::new();
            for (index, (name, _)) in parameters.iter().enumerate().filter(|(_, parameter)| parameter.1) {
                sources.push(parser.add(Node::Parameter { up: parameters.len() - 1 - index + sources.len() }));
                parser.names.declare(Name::Variable(name));
            }
            let bind = |body, source| Node::Bind { source, binding: Binding::Variable, body };
            let body = parser.filter_until(";")?;
            Ok(sources.into_iter().rfold(body, |body, source| parser.add(bind(body, source))))
        })?;
        Ok(())
    }
}
