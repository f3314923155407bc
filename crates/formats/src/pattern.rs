//! Lines as rows, by the named groups of a regular expression.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use mapjob_model::Result;
use regex::{CaptureLocations, Regex};

use crate::error::corrupt;
use crate::json::write_optional;
use crate::projection::Column;
use crate::{FileColumns, ReadOptions, Shape, encoding, typed};

pub(crate) struct PatternRows {
    regex: Regex,
    found: CaptureLocations,
    /// For each column, what lies between the value before it and its own. A stored column is a group's number.
    columns: Vec<(Vec<u8>, Column)>,
    /// For [`Shape::Rows`].
    typed: Option<(SchemaRef, Vec<StringBuilder>)>,
    not_utf8: String,
    pub is_ruled_out: bool,
}

pub(crate) fn inspect_columns(options: &ReadOptions, regex: &Regex, path: &str) -> Result<FileColumns> {
    let names: Vec<_> = regex.capture_names().flatten().collect();
    let schema = typed::schema_of_strings(&options.projection.arrange(path, &names)?);
    Ok(FileColumns { schema, has_rows: true, row_groups: 1, ruled_out: 0 })
}

impl PatternRows {
    pub fn new(options: &ReadOptions, regex: &Regex, path: &str, shape: Shape) -> Result<Self> {
        let named = regex.capture_names().enumerate().filter_map(|(group, name)| Some((group, name?)));
        let (groups, names): (Vec<_>, Vec<_>) = named.unzip();
        let arranged = options.projection.arrange(path, &names)?;
        let columns = arranged.iter().enumerate().map(|(index, (name, column))| {
            let mut lead = vec![if index == 0 { b'{' } else { b',' }];
            write_optional(&mut lead, Some(name));
            lead.push(b':');
            (lead, if let Column::Stored(place) = column { Column::Stored(groups[*place]) } else { column.clone() })
        });
        let builders = || arranged.iter().map(|_| StringBuilder::new()).collect();
        Ok(Self {
            regex: regex.clone(),
            found: regex.capture_locations(),
            columns: columns.collect(),
            typed: (shape == Shape::Rows).then(|| (typed::schema_of_strings(&arranged), builders())),
            not_utf8: encoding::malformed(options.encoding),
            is_ruled_out: options.projection.rules_out(&arranged, |_| None),
        })
    }

    /// Takes the row that a line holds, and returns whether it holds one. An error says why it is a bad record.
    pub fn push_line(&mut self, line: &[u8], out: &mut Vec<u8>) -> Result<bool, String> {
        if line.trim_ascii().is_empty() {
            return Ok(false);
        }
        let line = simdutf8::basic::from_utf8(line).map_err(|_| self.not_utf8.clone())?;
        self.regex.captures_read(&mut self.found, line).ok_or("the line does not match `pattern`")?;
        for (index, (lead, column)) in self.columns.iter().enumerate() {
            let value = match column {
                Column::Stored(group) => self.found.get(*group).map(|(start, end)| &line[start..end]),
                Column::Constant(value) => value.as_deref(),
            };
            if let Some((_, builders)) = &mut self.typed {
                builders[index].append_option(value);
                // The block's size is counted in these bytes.
                out.resize(out.len() + 4 + value.map_or(0, str::len), 0);
            } else {
                out.extend_from_slice(lead);
                write_optional(out, value);
            }
        }
        out.push(b'}');
        Ok(true)
    }

    /// For [`Shape::Rows`], the rows since the last call.
    pub fn take_rows(&mut self) -> Option<Result<RecordBatch>> {
        let (schema, builders) = self.typed.as_mut()?;
        let columns = builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect();
        Some(RecordBatch::try_new(schema.clone(), columns).map_err(|error| corrupt(error.to_string())))
    }
}
