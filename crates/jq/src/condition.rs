//! A condition on an object of numbers, in the part of jq that anyone's filter may be run in.
//!
//! That part has no loop, no recursion and no environment, each term has one result, and no value but a list of numbers is
//! built. So time, stack and memory follow the filter's length. Each term's type is known before it runs.

use std::collections::BTreeSet;

use crate::arithmetic::Operator;
use crate::host::Quiet;
use crate::node::{Binding, Constant, Literal, Node, NodeId, Step, Tree};
use crate::{Evaluator, Failure, Program, limits, parse};

const LANGUAGE: &str = "it may use only numbers, fields, arithmetic, comparisons, `and`, `or`, `not`, `if`, `//`, `as $name`, \
                        `abs`, `floor`, `ceil` and `round`, and `add`, `min` and `max` of a list; give each condition an \
                        entry of its own";

/// What the input has at a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Number,
    /// An object that holds only numbers.
    Group,
    Object,
}

/// Tells what the input has at a path, or why it has nothing there.
pub type Fields<'a> = &'a dyn Fn(&[String]) -> Result<Field, String>;

pub struct Condition {
    program: Program,
    reads: BTreeSet<Vec<String>>,
}

impl Condition {
    /// The error says what is wrong with the filter.
    pub fn compile(filter: &str, fields: Fields<'_>) -> Result<Self, String> {
        limits::with_stack(|| {
            let tree = parse::parse(filter)?;
            let mut checker = Checker { tree: &tree, fields, variables: Vec::new(), reads: BTreeSet::new() };
            let result = checker.visit(tree.root, &Type::Object(Vec::new()))?;
            result.expect(&Type::Boolean)?;
            let reads = checker.reads;
            Ok(Self { program: Program::of(tree), reads })
        })
    }

    /// The paths of the numbers that it reads, and of the objects that it takes whole.
    pub fn reads(&self) -> impl Iterator<Item = &[String]> {
        self.reads.iter().map(Vec::as_slice)
    }

    /// The error says why it cannot be computed, as for a division by zero.
    pub fn holds(&self, json: &str) -> Result<bool, String> {
        let mut holds = false;
        let emit = |line: &[u8]| {
            holds = line == b"true";
            Ok::<_, ()>(())
        };
        match Evaluator::new(&self.program, []).run(json, &Quiet, emit) {
            Err(Failure::BadRecord { error, detail }) => Err(if detail.is_empty() { error.into() } else { detail }),
            _ => Ok(holds),
        }
    }
}

#[derive(Clone, PartialEq)]
enum Type {
    Null,
    Boolean,
    Number,
    /// Of numbers, and never empty.
    List,
    /// The input's at this path.
    Object(Vec<String>),
}

impl Type {
    fn describe(&self) -> String {
        match self {
            Self::Null => "null".into(),
            Self::Boolean => "true or false".into(),
            Self::Number => "a number".into(),
            Self::List => "a list of numbers".into(),
            Self::Object(path) => format!("the object .{}", path.join(".")),
        }
    }

    fn expect(self, wanted: &Self) -> Result<Self, String> {
        if self == *wanted {
            return Ok(self);
        }
        Err(format!("it has {} where {} is needed", self.describe(), wanted.describe()))
    }
}

struct Checker<'a> {
    tree: &'a Tree,
    fields: Fields<'a>,
    variables: Vec<Type>,
    reads: BTreeSet<Vec<String>>,
}

impl Checker<'_> {
    fn visit(&mut self, id: NodeId, input: &Type) -> Result<Type, String> {
        let tree = self.tree;
        match &tree[id] {
            Node::Identity => Ok(input.clone()),
            Node::Literal(Literal::Null) => Ok(Type::Null),
            Node::Literal(Literal::Bool(_)) => Ok(Type::Boolean),
            Node::Literal(Literal::String(_)) => Err("it has a string, and every field is a number".into()),
            Node::Literal(_) => Ok(Type::Number),
            Node::Variable { up } => Ok(self.variables[self.variables.len() - 1 - up].clone()),
            Node::Access { target, step, .. } => {
                let whole = self.visit(*target, input)?;
                self.field(whole, step)
            }
            Node::Pipe(left, right) => {
                let passed = self.visit(*left, input)?;
                self.visit(*right, &passed)
            }
            Node::Bind { source, binding: Binding::Variable, body } => {
                let value = self.visit(*source, input)?;
                self.variables.push(value);
                let result = self.visit(*body, input);
                self.variables.pop();
                result
            }
            Node::If { condition, then, otherwise } => {
                match self.visit(*condition, input)? {
                    Type::Object(path) => drop(self.reads.insert(path)),
                    other => drop(other.expect(&Type::Boolean)?),
                }
                self.either(*then, *otherwise, input)
            }
            Node::Alternative(left, right) => self.either(*left, *right, input),
            Node::Binary(left, operator, right) => {
                let left = self.visit(*left, input)?;
                let right = self.visit(*right, input)?;
                self.binary(left, *operator, right)
            }
            Node::Array(items) => self.items(*items, input).map(|()| Type::List),
            Node::Constant(index) => match &tree.constants[*index] {
                Constant::Array(items) if !items.is_empty() => {
                    items.iter().try_for_each(|item| self.items(*item, input)).map(|()| Type::List)
                }
                _ => Err(LANGUAGE.into()),
            },
            Node::Native(_, arguments) | Node::Call { arguments, .. } if arguments.is_empty() => {
                match tree.as_builtin(id) {
                    Some("-" | "abs" | "fabs" | "floor" | "ceil" | "round") => input.clone().expect(&Type::Number),
                    Some("add") => self.numbers_in(input.clone()).map(|()| Type::Number),
                    Some("min" | "max") => input.clone().expect(&Type::List).map(|_| Type::Number),
                    _ => Err(LANGUAGE.into()),
                }
            }
            _ => Err(LANGUAGE.into()),
        }
    }

    fn field(&mut self, whole: Type, step: &Step) -> Result<Type, String> {
        let Step::Field(name) = step else { return Err(LANGUAGE.into()) };
        let Type::Object(mut path) = whole else { return Err(format!("{} has no field {name}", whole.describe())) };
        path.push(name.clone());
        if (self.fields)(&path)? != Field::Number {
            return Ok(Type::Object(path));
        }
        self.reads.insert(path);
        Ok(Type::Number)
    }

    fn either(&mut self, one: NodeId, other: NodeId, input: &Type) -> Result<Type, String> {
        let wanted = self.visit(one, input)?;
        self.visit(other, input)?.expect(&wanted)
    }

    fn binary(&mut self, left: Type, operator: Operator, right: Type) -> Result<Type, String> {
        let is_equality = matches!(operator, Operator::Equal | Operator::NotEqual);
        match (left, right) {
            (Type::Object(path), Type::Null) | (Type::Null, Type::Object(path)) if is_equality => {
                self.reads.insert(path);
            }
            (Type::Number, Type::Null) | (Type::Null, Type::Number) | (Type::Boolean, Type::Boolean) if is_equality => {
            }
            (left, right) => {
                left.expect(&Type::Number)?;
                right.expect(&Type::Number)?;
            }
        }
        Ok(if operator.accepts().is_some() { Type::Boolean } else { Type::Number })
    }

    /// What stands between the brackets of a list. Only a group is spread there, so no list grows by another's length.
    fn items(&mut self, id: NodeId, input: &Type) -> Result<(), String> {
        let tree = self.tree;
        match &tree[id] {
            Node::Comma { others, last } => others.iter().chain([last]).try_for_each(|item| self.items(*item, input)),
            Node::Access { target, step: Step::Each, .. } => match self.visit(*target, input)? {
                Type::List => Err(LANGUAGE.into()),
                other => self.numbers_in(other),
            },
            _ => self.visit(id, input)?.expect(&Type::Number).map(drop),
        }
    }

    fn numbers_in(&mut self, whole: Type) -> Result<(), String> {
        match whole {
            Type::Object(path) if (self.fields)(&path)? == Field::Group => {
                self.reads.insert(path);
                Ok(())
            }
            other => other.expect(&Type::List).map(drop),
        }
    }
}
