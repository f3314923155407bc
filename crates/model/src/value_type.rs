//! What the values of typed rows are, where their JSON does not show it.

use serde::Serialize;

use crate::ColumnStep;

/// The type of a column, or of a whole row. A Python mapper gets it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    /// Text, or a document. Its JSON says all.
    Plain,
    /// An integer or a boolean. Its JSON says all too, except as a map's key.
    Literal,
    Float,
    Decimal,
    Bytes,
    Date,
    Time,
    Timestamp,
    Duration,
    List(Box<Self>),
    Struct(Vec<(String, Self)>),
    /// The keys' type, and the values'.
    Map(Box<[Self; 2]>),
    /// What a mapper has made of rows of this type. Its JSON says all that is sure.
    MadeFrom(Box<Self>),
}

impl ValueType {
    /// A row's columns, in order.
    pub fn columns(&self) -> &[(String, Self)] {
        match self {
            Self::Struct(columns) => columns,
            _ => &[],
        }
    }

    /// The type of such rows after the step. A column that they lack is null.
    #[must_use]
    pub fn after(self, step: &ColumnStep) -> Self {
        let columns = self.columns().iter();
        let of = |name| columns.clone().find(|(own, _)| own == name).map_or(Self::Plain, |(_, kind)| kind.clone());
        Self::Struct(match step {
            ColumnStep::Keep(pairs) => pairs.iter().map(|(name, old)| (name.clone(), of(old))).collect(),
            ColumnStep::Delete(names) => columns.clone().filter(|(name, _)| !names.contains(name)).cloned().collect(),
        })
    }

    /// The row with only those columns that hold a decimal or bytes, if it has any.
    pub fn decimals_and_bytes(&self) -> Option<Self> {
        if let Self::MadeFrom(row) = self {
            return row.decimals_and_bytes().map(|_| self.clone());
        }
        let is_kept = |kind: &Self| matches!(kind, Self::Decimal | Self::Bytes);
        let columns = Vec::from_iter(self.columns().iter().filter(|(_, kind)| kind.holds(is_kept)).cloned());
        (!columns.is_empty()).then_some(Self::Struct(columns))
    }

    /// Whether it, or a type at any depth in it, passes `test`.
    pub fn holds(&self, test: fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::List(item) => item.holds(test),
                Self::Struct(fields) => fields.iter().any(|(_, field)| field.holds(test)),
                Self::Map(entry) => entry.iter().any(|part| part.holds(test)),
                _ => false,
            }
    }
}
