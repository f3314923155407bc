//! Terms: literals, paths, strings, arrays, objects, and the forms that start with a keyword.

use super::Parser;
use super::names::Name;
use super::scanner::{Result, StringEnd};
use crate::arithmetic::{Operator, negate};
use crate::builtins::Native;
use crate::node::{Constant, Fold, Literal, Node, NodeId, Step};
use crate::value::{Number, Value};

/// They can only continue a form that something else has started.
const KEYWORDS: [&str; 8] = ["and", "as", "catch", "elif", "else", "end", "or", "then"];

impl Parser<'_> {
    /// A term with the steps and question marks that follow it.
    pub(super) fn term(&mut self) -> Result<NodeId> {
        self.check_depth()?;
        let mut term = self.primary()?;
        loop {
            let step = if let Some(name) = self.scanner.name(".") {
                Step::Field(name.into())
            } else if self.scanner.eat("?") {
                let handler = self.add(Node::Empty);
                term = self.add(Node::Try { body: term, handler });
                continue;
            } else {
                let has_dot = self.scanner.dot();
                match self.scanner.eat("[") {
                    true => self.bracketed_step()?,
                    false if has_dot => self.string().map(|key| self.step_by(key))?,
                    false => return Ok(term),
                }
            };
            let is_optional = self.scanner.eat("?");
            term = self.add(Node::Access { target: term, step, is_optional });
        }
    }

    /// What follows the `[` of a step.
    fn bracketed_step(&mut self) -> Result<Step> {
        if self.scanner.eat("]") {
            return Ok(Step::Each);
        }
        if self.scanner.eat(":") {
            return Ok(Step::Slice(self.literal(Literal::Null), self.filter_until("]")?));
        }
        let key = self.pipeline(true)?;
        if !self.scanner.eat(":") {
            return self.scanner.expect("]").map(|()| self.step_by(key));
        }
        Ok(Step::Slice(key, if self.scanner.eat("]") { self.literal(Literal::Null) } else { self.filter_until("]")? }))
    }

    fn step_by(&self, key: NodeId) -> Step {
        self.tree.as_string(key).map_or(Step::Index(key), |name| Step::Field(name.into()))
    }

    fn primary(&mut self) -> Result<NodeId> {
        if let Some(digits) = self.scanner.number() {
            return Ok(self.literal(Number::parse(digits).expect("the scanner takes only numbers").into()));
        }
        if self.scanner.eat("..") {
            return self.call("recurse", Vec::new());
        }
        if self.scanner.starts_with('.') {
            // The dot of `.name` and of `."name"` also starts the first step, so it is left for that.
            let mut ahead = self.scanner.clone();
            if ahead.dot() && !ahead.starts_with('"') && !ahead.starts_with('@') {
                self.scanner = ahead;
            }
            return Ok(self.add(Node::Identity));
        }
        if self.scanner.starts_with('$') {
            return self.variable().map(|(_, value)| value);
        }
        let mut ahead = self.scanner.clone();
        if let Some(name) = ahead.name("@").filter(|_| !ahead.starts_with('"')) {
            self.scanner = ahead;
            return self.format(name);
        }
        if self.scanner.starts_with('"') || self.scanner.starts_with('@') {
            return self.string();
        }
        let token = self.scanner.peek();
        if matches!(token, "def" | "label") {
            return self.stage(true);
        }
        let is_name = self.scanner.symbol().is_none() && !token.is_empty() && !KEYWORDS.contains(&token);
        if !is_name && !matches!(token, "(" | "[" | "{" | "-") {
            return self.scanner.expected("a term");
        }
        self.scanner.expect(token)?;
        match token {
            "(" => self.filter_until(")"),
            "[" => self.array(),
            "{" => self.object(),
            "-" => self.term().map(|term| self.negated(term)),
            "if" => self.conditional(),
            "try" => {
                let body = self.term()?;
                let handler = if self.scanner.eat("catch") { self.term()? } else { self.add(Node::Empty) };
                Ok(self.add(Node::Try { body, handler }))
            }
            "reduce" | "foreach" => self.scoped(|parser| parser.fold(token == "foreach")),
            "break" => {
                let name = self.variable_name()?;
                let up =
                    self.names.find(Name::Label(name)).ok_or_else(|| format!("the label ${name} is not defined"))?;
                Ok(self.add(Node::Break { up }))
            }
            "null" if self.scanner.peek() != "(" => Ok(self.literal(Literal::Null)),
            "true" | "false" if self.scanner.peek() != "(" => Ok(self.literal(Literal::Bool(token == "true"))),
            name => {
                let mut arguments = Vec::new();
                if self.scanner.eat("(") {
                    while arguments.is_empty() || self.scanner.eat(";") {
                        arguments.push(self.pipeline(true)?);
                    }
                    self.scanner.expect(")")?;
                }
                self.call(name, arguments)
            }
        }
    }

    /// A variable's name and its value.
    fn variable(&mut self) -> Result<(String, NodeId)> {
        let line = self.scanner.line();
        let name = self.variable_name()?;
        let value = match (self.names.find(Name::Variable(name)), name) {
            (Some(up), _) => self.add(Node::Variable { up }),
            (None, "ENV") => self.add(Node::Environment),
            (None, "__loc__") => {
                let [file, line] = [Literal::String("<top-level>".into()), Literal::Int(line as i64)];
                let members = vec![("file".into(), self.literal(file)), ("line".into(), self.literal(line))];
                self.constant(Constant::Object(members))
            }
            (None, "ARGS") => {
                let [list, map] = [Constant::Array(Vec::new()), Constant::Object(Vec::new())].map(|c| self.constant(c));
                self.constant(Constant::Object(vec![("positional".into(), list), ("named".into(), map)]))
            }
            (None, _) => return Err(format!("the variable ${name} is not defined")),
        };
        Ok((name.into(), value))
    }

    pub(super) fn constant(&mut self, constant: Constant) -> NodeId {
        self.tree.constants.push(constant);
        self.add(Node::Constant(self.tree.constants.len() - 1))
    }

    fn is_constant(&self, id: NodeId) -> bool {
        matches!(self.tree[id], Node::Literal(_) | Node::Constant(_))
    }

    fn negated(&mut self, term: NodeId) -> NodeId {
        let literal = match &self.tree[term] {
            Node::Literal(literal) if let Value::Number(number) = literal.value() => Some(number.negated().into()),
            _ => None,
        };
        if let Some(literal) = literal {
            return self.literal(literal);
        }
        let negation = self.add(Node::Native(Native::Of0(negate), Vec::new()));
        self.tree.builtin_names.insert(negation, "-".into());
        self.add(Node::Pipe(term, negation))
    }

    /// A string, with the format that may come before it. Its pieces are joined with `+`.
    fn string(&mut self) -> Result<NodeId> {
        let format = self.scanner.name("@").unwrap_or("text");
        if !self.scanner.starts_with('"') {
            return self.scanner.expected("a string");
        }
        let mut pieces = Vec::new();
        loop {
            let (text, end) = self.scanner.string_part()?;
            let is_last = matches!(end, StringEnd::Quote);
            if !text.is_empty() || (is_last && pieces.is_empty()) {
                pieces.push(self.literal(Literal::String(text)));
            }
            if is_last {
                let join = |left, right| self.add(Node::Binary(left, Operator::Join, right));
                return Ok(pieces.into_iter().reduce(join).expect("a string has a piece"));
            }
            let (inner, format) = (self.pipeline(true)?, self.format(format)?);
            pieces.push(self.add(Node::Pipe(inner, format)));
            if !self.scanner.starts_with(')') {
                return self.scanner.expected("`)`");
            }
        }
    }

    fn array(&mut self) -> Result<NodeId> {
        if self.scanner.eat("]") {
            return Ok(self.constant(Constant::Array(Vec::new())));
        }
        let filter = self.filter_until("]")?;
        let items: Vec<_> = self.tree.items_of(filter).collect();
        let is_constant = items.iter().all(|item| self.is_constant(*item));
        Ok(if is_constant { self.constant(Constant::Array(items)) } else { self.add(Node::Array(filter)) })
    }

    fn object(&mut self) -> Result<NodeId> {
        let mut members = Vec::new();
        while !self.scanner.eat("}") {
            members.push(self.member()?);
            if !self.scanner.eat(",") && self.scanner.peek() != "}" {
                return self.scanner.expected("`,` or `}`");
            }
        }
        let constant = |(key, value): &(_, _)| {
            Some((self.tree.as_string(*key).filter(|_| self.is_constant(*value))?.into(), *value))
        };
        Ok(match members.iter().map(constant).collect() {
            Some(constants) => self.constant(Constant::Object(constants)),
            None => self.add(Node::Object(members)),
        })
    }

    fn member(&mut self) -> Result<(NodeId, NodeId)> {
        if self.scanner.starts_with('$') {
            let (name, value) = self.variable()?;
            if self.scanner.eat(":") {
                return Ok((value, self.pipeline(false)?));
            }
            return Ok((self.literal(Literal::String(name)), value));
        }
        let is_computed = self.scanner.starts_with('(');
        let key = self.key()?;
        if is_computed || self.scanner.peek() == ":" {
            self.scanner.expect(":")?;
            return Ok((key, self.pipeline(false)?));
        }
        let value = match self.step_by(key) {
            step @ Step::Field(_) => Node::Access { target: self.add(Node::Identity), step, is_optional: false },
            _ => Node::AtKey,
        };
        Ok((key, self.add(value)))
    }

    /// The key of a member or of a pattern: a word, a string, or a filter in parentheses.
    pub(super) fn key(&mut self) -> Result<NodeId> {
        if let Some(name) = self.scanner.name("") {
            Ok(self.literal(Literal::String(name.into())))
        } else if self.scanner.eat("(") {
            self.filter_until(")")
        } else if self.scanner.starts_with('"') || self.scanner.starts_with('@') {
            self.string()
        } else {
            self.scanner.expected("a key")
        }
    }

    /// What follows `if` or `elif`.
    fn conditional(&mut self) -> Result<NodeId> {
        let (condition, then) = (self.filter_until("then")?, self.pipeline(true)?);
        let otherwise = if self.scanner.eat("elif") {
            self.conditional()?
        } else if self.scanner.eat("else") {
            self.filter_until("end")?
        } else {
            self.scanner.expect("end").map(|()| self.add(Node::Identity))?
        };
        Ok(self.add(Node::If { condition, then, otherwise }))
    }

    /// What follows `reduce` or `foreach`.
    fn fold(&mut self, is_foreach: bool) -> Result<NodeId> {
        let source = self.expression(0)?;
        self.scanner.expect("as")?;
        let (binding, variables) = self.binding()?;
        self.scanner.expect("(")?;
        let start = self.filter_until(";")?;
        self.names.declare_variables(&variables);
        let fold = Fold { source, binding, start, update: self.pipeline(true)? };
        let node = match is_foreach {
            true if self.scanner.eat(";") => Node::Foreach { fold, extract: self.pipeline(true)? },
            true => Node::Foreach { fold, extract: self.add(Node::Identity) },
            false => Node::Reduce(fold),
        };
        self.scanner.expect(")").map(|()| self.add(node))
    }
}
