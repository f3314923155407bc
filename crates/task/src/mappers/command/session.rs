use mapjob_mapper::{Origin, Records};
use mapjob_model::Result;

/// Takes the records that one start of the command is for: a file's, or with `perFile: false` the split's.
pub(super) trait Session {
    /// `stdin` is `records` as the command is to see them.
    fn feed(&mut self, origin: &Origin, records: Records<'_>, stdin: &[u8]) -> Result<()>;

    fn end(&mut self) -> Result<()>;
}
