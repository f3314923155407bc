use mapjob_model::Result;

use crate::codec::Compressor;
use crate::refusal::Refusal;

/// Where the rows of CSV go.
pub(crate) trait TextSink: Send {
    /// What each file starts with. It comes before any row.
    fn write_header(&mut self, header: &[u8]) -> Result<()>;

    /// Whole rows of one partition. `values` has the JSON text of each column of `partitionBy`.
    fn write(&mut self, values: &[impl AsRef<[u8]>], rows: &[u8]) -> Result<(), Refusal>;

    fn finish(&mut self) -> Result<()>;
}

impl TextSink for Compressor {
    fn write_header(&mut self, header: &[u8]) -> Result<()> {
        Compressor::write(self, header)
    }

    fn write(&mut self, _: &[impl AsRef<[u8]>], rows: &[u8]) -> Result<(), Refusal> {
        Ok(Compressor::write(self, rows)?)
    }

    fn finish(&mut self) -> Result<()> {
        Compressor::finish(self)
    }
}
