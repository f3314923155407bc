//! How values that JSON lacks go from one function to the next: each in an object `{"mapjob:value":[TYPE,JSON]}`.
//!
//! `_values.py` marks the values of a row, `_typed.py` makes them again, and the rows of `map_arrow` are marked whole.

use mapjob_mapper::{Output, RecordBatch, TaskContext, ValueType};
use mapjob_model::{Error, Reason, Result};

pub(super) const MARK: &str = "mapjob:value";

/// Whether the very next mapper is a function. A filter before that would see the marks, and not the values.
pub(super) fn are_read_next(task: &TaskContext) -> bool {
    task.spec.all_mappers().get(task.stage.place + 1).is_some_and(|next| next.python.is_some())
}

pub(super) fn write_marked(rows: &RecordBatch, row_type: &ValueType, output: &mut Output<'_>) -> Result<()> {
    let start = format!(r#"{{"{MARK}":[{},"#, serde_json::json!(row_type));
    mapjob_formats::rows_as_json(rows, |lines, _| {
        lines.split_inclusive(|byte| *byte == b'\n').try_for_each(|row| {
            let parts = [start.as_bytes(), row.trim_ascii_end(), b"]}"];
            output.emit_with(|line| parts.iter().for_each(|part| line.extend_from_slice(part)))
        })
    })
}

/// For a value that a later function would get as another.
pub(super) fn lost_on_the_way() -> Error {
    let message = "it gives bytes, a decimal, a date, a time or a map, and after the filter the next Python function would \
                   get only its JSON. Filter in one of the functions, make both `map_arrow`, or convert the value yourself";
    Error::new(Reason::BadOutput, message)
}
