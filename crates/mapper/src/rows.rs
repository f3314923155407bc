//! Typed rows are Arrow's. Without the feature `arrow` there are none.

#[cfg(feature = "arrow")]
pub use arrow_array::RecordBatch;

/// Arrow's type of this name, in a build with the feature `arrow`.
#[cfg(not(feature = "arrow"))]
pub struct RecordBatch(std::convert::Infallible);

#[cfg(not(feature = "arrow"))]
impl RecordBatch {
    pub(crate) fn num_rows(&self) -> usize {
        match self.0 {}
    }

    pub(crate) fn slice(&self, _offset: usize, _length: usize) -> Self {
        match self.0 {}
    }
}
