//! What a running filter can ask of the program around it.

use mapjob_model::ValueType;

/// The globals of one record.
pub trait Host {
    /// The answer to `input_filename`.
    fn file_name(&self) -> Option<&str> {
        None
    }

    /// The types of the record's columns. Only those with decimals and bytes are of use.
    fn row_type(&self) -> Option<&ValueType> {
        None
    }

    /// Asked now and then during long work on one record, which ends if the answer is yes.
    fn is_cancelled(&self) -> bool {
        false
    }

    /// Is told once that jq's answer to a comparison is hardly what was meant, in words that follow the filter's name.
    fn warn(&self, _doubt: &str) {}

    /// Takes what `debug` and `stderr` write.
    fn log(&self, _text: &str) {}
}

/// For a filter that runs on no job's records.
pub(crate) struct Quiet;

impl Host for Quiet {}
