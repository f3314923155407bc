//! Typed rows on their way to and from another program, in Arrow's IPC stream format.

use arrow_array::RecordBatch;
use mapjob_model::Result;

#[cfg(feature = "parquet")]
pub use self::with_ipc::*;

#[cfg(feature = "parquet")]
mod with_ipc {
    use std::sync::Arc;

    use arrow_array::RecordBatchOptions;
    use arrow_ipc::reader::StreamReader;
    use arrow_ipc::writer::StreamWriter;
    use arrow_schema::{ArrowError, Fields, Schema};
    use mapjob_model::{Error, Reason};

    use super::{RecordBatch, Result};
    use crate::error::{bad_output, first_repeat};

    /// Appends one stream of `batches`, which are at least one and share a schema.
    pub fn write_arrow_stream(batches: &[RecordBatch], out: &mut Vec<u8>) -> Result<()> {
        let mut write = || {
            let mut stream = StreamWriter::try_new(&mut *out, batches[0].schema_ref())?;
            batches.iter().try_for_each(|batch| stream.write(batch))?;
            stream.finish()
        };
        write().map_err(|error| Error::new(Reason::CorruptInput, format!("the rows cannot be given as Arrow: {error}")))
    }

    /// The batches of a mapper's stream, and an empty one if it has none. Every column may be null, and the notes of
    /// the library that made it are left out.
    pub fn read_arrow_stream(bytes: &[u8]) -> Result<Vec<RecordBatch>> {
        let read = || -> Result<_, ArrowError> {
            let stream = StreamReader::try_new(bytes, None)?;
            let given = stream.schema();
            let fields: Fields =
                given.fields().iter().map(|field| field.as_ref().clone().with_nullable(true)).collect();
            let schema = Arc::new(Schema::new(fields));
            let mut batches = Vec::new();
            for batch in stream {
                let (_, columns, rows) = batch?.into_parts();
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                batches.push(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?);
            }
            Ok(if batches.is_empty() { vec![RecordBatch::new_empty(schema)] } else { batches })
        };
        let batches = read().map_err(|error| bad_output(format!("the mapper's rows cannot be read: {error}")))?;
        match first_repeat(batches[0].schema_ref().fields().iter().map(|field| field.name().as_str())) {
            Some(name) => Err(bad_output(format!("the mapper's rows have two columns named {name:?}"))),
            None => Ok(batches),
        }
    }
}

#[cfg(not(feature = "parquet"))]
pub use self::left_out::*;

#[cfg(not(feature = "parquet"))]
mod left_out {
    use mapjob_model::Error;

    use super::{RecordBatch, Result};

    pub fn write_arrow_stream(_: &[RecordBatch], _: &mut Vec<u8>) -> Result<()> {
        Err(Error::left_out("Arrow", "parquet"))
    }

    pub fn read_arrow_stream(_: &[u8]) -> Result<Vec<RecordBatch>> {
        Err(Error::left_out("Arrow", "parquet"))
    }
}
