//! How values that JSON lacks go from one function to the next: each in an object `{"mapjob:value":[TYPE,JSON]}`.
//!
//! `_values.py` marks the values of a row, `_typed.py` makes them again, and the rows of `map_arrow` are marked whole.

use mapjob_mapper::{Output, RecordBatch};
use mapjob_model::{Error, Reason, Result};

use super::row_type::{MARK, RowType};

/// If only their floats need it, just the rows with NaN or an infinity are marked, and `may_mark` is needed for those alone.
pub(super) fn write_marked(rows: &RecordBatch, may_mark: bool, output: &mut Output<'_>) -> Result<()> {
    let row_type = mapjob_formats::row_type(rows.schema_ref().fields());
    let reader = RowType::new(&row_type);
    let start = format!(r#"{{"{MARK}":[{},"#, serde_json::json!(row_type));
    mapjob_formats::rows_as_json(rows, |lines, _| {
        lines.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end).try_for_each(|row| {
            match reader.as_ref().is_some_and(|reader| reader.changes(row)) {
                false => output.emit(row),
                true if may_mark => output.emit(&[start.as_bytes(), row, b"]}"].concat()),
                true => Err(lost_on_the_way()),
            }
        })
    })
}

/// For a value that a later function would get as another.
pub(super) fn lost_on_the_way() -> Error {
    let message = "it gives bytes, a decimal, a date, a time, NaN or a map, and after the filter the next Python function would \
                   get only its JSON. Filter in one of the functions, make both `map_arrow`, or convert the value yourself";
    Error::new(Reason::BadOutput, message)
}
