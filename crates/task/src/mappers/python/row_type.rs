//! What it takes to give Python its own values for the JSON of typed rows. `_typed.py` makes them.

use mapjob_mapper::ValueType;
use memchr::memmem;

/// See [`super::marks`].
pub(super) const MARK: &str = "mapjob:value";

#[derive(Default, PartialEq, Eq)]
pub(super) struct RowType {
    /// The type, as Python reads it.
    pub json: String,
    /// For each column, whether it is of decimals, whose digits must not pass through a float.
    pub is_decimal: Vec<bool>,
    has_nested_decimals: bool,
    has_only_floats: bool,
    may_have_marks: bool,
}

impl RowType {
    /// `None` if JSON's values are Python's already.
    pub fn new(row: &ValueType) -> Option<Self> {
        use ValueType::{Decimal, Float, List, Literal, MadeFrom, Plain, Struct};
        let columns = || row.columns().iter().map(|(_, column)| column);
        row.holds(|part| !matches!(part, Plain | Literal | List(_) | Struct(_) | MadeFrom(_))).then(|| Self {
            json: serde_json::json!(row).to_string(),
            is_decimal: columns().map(|column| *column == Decimal).collect(),
            has_nested_decimals: columns().any(|column| *column != Decimal && column.holds(|part| *part == Decimal)),
            has_only_floats: !row.holds(|part| !matches!(part, Plain | Literal | List(_) | Struct(_) | Float)),
            may_have_marks: false,
        })
    }

    /// For what an earlier mapper has printed, in which a value that needs a type has its own.
    pub fn marked() -> Self {
        Self { json: "marked".into(), has_only_floats: true, may_have_marks: true, ..Self::default() }
    }

    /// Whether Python must parse this row itself.
    pub fn needs_text(&self, row: &str) -> bool {
        self.has_nested_decimals || self.may_have_marks && row.contains(MARK)
    }

    /// Whether the function may get other values for these rows than `json.loads` gives.
    pub fn changes(&self, rows: &[u8]) -> bool {
        !self.has_only_floats
            || ["NaN\"", "Infinity\""].iter().any(|word| memmem::find(rows, word.as_bytes()).is_some())
    }
}
