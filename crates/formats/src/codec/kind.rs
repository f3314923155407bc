//! Which codec a file has.

use mapjob_model::spec::InputCompression;

use crate::ReadOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    None,
    Gzip,
    Zstd,
    Bzip2,
    Deflate,
    Snappy,
    Lz4,
    Xz,
    Brotli,
}

impl Codec {
    pub fn of(options: &ReadOptions, name: &str) -> Self {
        match options.files.compression {
            InputCompression::None => Self::None,
            InputCompression::Gzip => Self::Gzip,
            InputCompression::Zstd => Self::Zstd,
            InputCompression::Bzip2 => Self::Bzip2,
            InputCompression::Deflate => Self::Deflate,
            InputCompression::Snappy => Self::Snappy,
            InputCompression::Lz4 => Self::Lz4,
            InputCompression::Xz => Self::Xz,
            InputCompression::Brotli => Self::Brotli,
            InputCompression::Auto => match name.rsplit_once('.').map(|(_, end)| end.to_ascii_lowercase()).as_deref() {
                Some("gz" | "gzip") => Self::Gzip,
                Some("zst" | "zstd") => Self::Zstd,
                Some("bz2" | "bzip2") => Self::Bzip2,
                Some("deflate") => Self::Deflate,
                Some("snappy") => Self::Snappy,
                Some("lz4") => Self::Lz4,
                Some("xz") => Self::Xz,
                Some("br") => Self::Brotli,
                _ => Self::None,
            },
        }
    }

    /// Its value of `compression`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Xz => "xz",
            Self::Brotli => "brotli",
        }
    }
}
