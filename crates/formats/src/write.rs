//! Which writer makes a job's parts, and what they are called.

use std::io::Write;

use arrow_array::RecordBatch;
use mapjob_model::spec::{CsvOutput, Format, MapJobSpec, OutputCompression};
use mapjob_model::{Error, Reason, Result};

use crate::RecordWriter;
use crate::codec::Compressor;
use crate::csv::{CsvWriter, check_separator};
use crate::error::{bad_output, first_repeat};
#[cfg(feature = "parquet")]
use crate::parquet::ParquetWriter;
use crate::schema::Kind;

/// The settings of `output.files` that writers need, checked.
#[derive(Clone, Debug)]
pub struct WriteOptions {
    format: Format,
    compression: OutputCompression,
    csv: CsvOutput,
    /// The declared columns, if any.
    columns: Vec<(String, Kind)>,
    takes_rows: bool,
}

impl WriteOptions {
    pub fn new(spec: &MapJobSpec) -> Result<Self> {
        let invalid = |message: String| Error::new(Reason::InvalidSpec, format!("output.files{message}"));
        let (Some(files), Some(format)) = (&spec.output.files, spec.output_format()) else {
            return Err(invalid(" is not set".into()));
        };
        if matches!(format, Format::Json | Format::Jsonl) {
            return Err(invalid(
                ".format: json and jsonl are for input; lines writes each row as a line of JSON".into(),
            ));
        }
        if format == Format::Parquet && !cfg!(feature = "parquet") {
            return Err(Error::left_out("Parquet", "parquet"));
        }
        check_separator(files.csv.separator).map_err(|why| invalid(format!(".csv.separator: {why}")))?;
        if let Some(name) = first_repeat(files.schema.iter().map(|column| column.name.as_str())) {
            return Err(invalid(format!(".schema: {name:?} is listed twice")));
        }
        let columns = files.schema.iter().enumerate().map(|(index, column)| match column.kind.parse() {
            Ok(kind) => Ok((column.name.clone(), kind)),
            Err(why) => Err(invalid(format!(".schema[{index}].type: {why}"))),
        });
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let keeps_columns = matches!(
            (spec.input.files.as_ref().map(|input| input.format), format),
            (None | Some(Format::Csv | Format::Parquet), Format::Parquet) | (Some(Format::Csv), Format::Csv)
        );
        let takes_rows = keeps_columns && spec.mapper.is_none() && columns.is_empty();
        // Whether a Python mapper gives typed rows is known only once it is loaded.
        let is_python = spec.mapper.as_ref().is_some_and(|mapper| mapper.python.is_some());
        if format == Format::Parquet && columns.is_empty() && !takes_rows && !is_python {
            return Err(invalid(".schema: Parquet output needs it, unless rows pass through with no mapper".into()));
        }
        Ok(Self { format, compression: files.compression, csv: files.csv.clone(), columns, takes_rows })
    }

    /// What follows `part-00000`.
    pub fn extension(&self) -> String {
        let codec = match self.compression {
            OutputCompression::None => "",
            OutputCompression::Gzip => ".gz",
            OutputCompression::Zstd => ".zst",
        };
        match self.format {
            Format::Lines | Format::File | Format::Json | Format::Jsonl => codec.into(),
            Format::Csv => format!(".csv{codec}"),
            Format::Parquet => ".parquet".into(),
        }
    }

    /// Whether the input is to be read as [`crate::Shape::Rows`].
    pub fn takes_rows(&self) -> bool {
        self.takes_rows
    }
}

pub fn open_writer(options: &WriteOptions, sink: Box<dyn Write + Send>) -> Result<Box<dyn RecordWriter>> {
    let WriteOptions { compression, csv, columns, .. } = options;
    Ok(match options.format {
        Format::Lines | Format::File | Format::Json | Format::Jsonl => Box::new(Compressor::new(*compression, sink)?),
        Format::Csv => Box::new(CsvWriter::new(csv, columns, Compressor::new(*compression, sink)?)),
        #[cfg(not(feature = "parquet"))]
        Format::Parquet => return Err(Error::left_out("Parquet", "parquet")),
        #[cfg(feature = "parquet")]
        Format::Parquet => Box::new(ParquetWriter::new(*compression, columns, sink)),
    })
}

impl RecordWriter for Compressor {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        self.write(lines)
    }

    fn write_rows(&mut self, _: &RecordBatch) -> Result<()> {
        Err(bad_output("output of `format: lines` takes no typed rows"))
    }

    fn finish(&mut self) -> Result<()> {
        Compressor::finish(self)
    }
}
