use mapjob_mapper::Reporter;
use mapjob_model::Result;

/// Takes what a process says.
pub(crate) trait Listener {
    /// Whole lines of stdout, each ended by LF. It gets none if stdout goes elsewhere.
    fn lines(&self, _lines: &[u8]) -> Result<()> {
        unreachable!("no one listens to stdout")
    }

    fn increment(&self, group: &str, name: &str, by: i64) -> Result<()>;

    /// Whether something that the process has left behind is still writing its output, other than to a pipe.
    fn is_still_writing(&self) -> bool {
        false
    }
}

/// Takes only Hadoop Streaming's counters, which a program that a Python function starts may print on stderr.
impl Listener for Reporter {
    fn increment(&self, group: &str, name: &str, by: i64) -> Result<()> {
        Reporter::increment(self, group, name, by)
    }
}
