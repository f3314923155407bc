//! JSON values. They borrow their text from the record and the program, and share arrays and objects until one is
//! changed.

pub(crate) mod array;
pub(crate) mod decimal;
pub(crate) mod exact;
pub(crate) mod number;
pub(crate) mod object;
pub(crate) mod order;
pub(crate) mod text;

use std::rc::Rc;

pub(crate) use self::number::Number;
pub(crate) use self::text::{Text, TextBuffer};

pub(crate) type Array<'a> = array::Array<Value<'a>>;
pub(crate) type Object<'a> = object::Object<'a, Value<'a>>;

#[derive(Clone, Default)]
pub(crate) enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Number(Number<'a>),
    String(Text<'a>),
    Array(Rc<Array<'a>>),
    Object(Rc<Object<'a>>),
}

impl<'a> Value<'a> {
    /// An object with a few members, whose keys all differ.
    pub fn object<const N: usize>(members: [(&'a str, Self); N]) -> Self {
        Object::from_distinct(members.into_iter().map(|(key, value)| (key.into(), value)).collect()).into()
    }

    pub fn array<const N: usize>(items: [Self; N]) -> Self {
        Array::from(Vec::from(items)).into()
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_f64(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number.to_f64()) } else { None }
    }

    pub fn as_slice(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    /// How many items or members it has, if it is an array or an object.
    pub fn child_count(&self) -> Option<usize> {
        match self {
            Self::Array(items) => Some(items.len()),
            Self::Object(members) => Some(members.len()),
            _ => None,
        }
    }

    /// The item, or the member's value, at a position below [`Self::child_count`].
    #[inline]
    pub fn child(&self, position: usize) -> &Self {
        match self {
            Self::Array(items) => &items[position],
            Self::Object(members) => &members[position].1,
            _ => unreachable!("only arrays and objects have children"),
        }
    }

    /// The index or key of [`Self::child`].
    pub fn child_key(&self, position: usize) -> Self {
        if let Self::Object(members) = self { members[position].0.clone().into() } else { position.into() }
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        (0..self.child_count().unwrap_or(0)).map(|position| self.child(position))
    }

    /// Whether both are one and the same value, and not only equal ones.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Number(left), Self::Number(right)) => left.to_f64().to_bits() == right.to_f64().to_bits(),
            (Self::String(left), Self::String(right)) => std::ptr::eq::<str>(&**left, &**right),
            (Self::Array(left), Self::Array(right)) => Rc::ptr_eq(left, right),
            (Self::Object(left), Self::Object(right)) => Rc::ptr_eq(left, right),
            _ => false,
        }
    }
}

macro_rules! conversions {
    ($a:lifetime; $($from:ty => $make:expr,)*) => {$(
        impl<$a> From<$from> for Value<$a> {
            #[inline]
            fn from(value: $from) -> Self {
                $make(value)
            }
        }
    )*};
}

conversions! {
    'a;
    bool => Value::Bool,
    Number<'a> => Value::Number,
    f64 => |float| Value::Number(Number::Float(float)),
    i64 => |whole| Value::Number(Number::computed(whole)),
    usize => |count| Value::from(count as i64),
    Text<'a> => Value::String,
    &'a str => |text| Value::String(Text::Borrowed(text)),
    String => |text| Value::String(Text::from(text)),
    TextBuffer => |text| Value::String(Text::Owned(Rc::new(text))),
    Array<'a> => |items| Value::Array(Rc::new(items)),
    Object<'a> => |members| Value::Object(Rc::new(members)),
}
