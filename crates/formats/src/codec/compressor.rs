//! The codecs of output files.

use std::io::Write;

use flate2::write::GzEncoder;
use mapjob_model::Result;
use mapjob_model::spec::OutputCompression;

/// An output file behind its codec.
pub(crate) enum Compressor {
    None(Box<dyn Write + Send>),
    Gzip(Box<GzEncoder<Box<dyn Write + Send>>>),
    Zstd(zstd::Encoder<'static, Box<dyn Write + Send>>),
}

impl Compressor {
    pub fn new(compression: OutputCompression, sink: Box<dyn Write + Send>) -> Result<Self> {
        Ok(match compression {
            OutputCompression::None => Self::None(sink),
            OutputCompression::Gzip => Self::Gzip(Box::new(GzEncoder::new(sink, flate2::Compression::default()))),
            OutputCompression::Zstd => {
                let mut encoder = zstd::Encoder::new(sink, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(match self {
            Self::None(sink) => sink.write_all(bytes),
            Self::Gzip(encoder) => encoder.write_all(bytes),
            Self::Zstd(encoder) => encoder.write_all(bytes),
        }?)
    }

    /// Writes out all that the codec holds.
    pub fn flush(&mut self) -> Result<()> {
        Ok(match self {
            Self::None(_) => Ok(()),
            Self::Gzip(encoder) => encoder.flush(),
            Self::Zstd(encoder) => encoder.flush(),
        }?)
    }

    pub fn finish(&mut self) -> Result<()> {
        Ok(match self {
            Self::None(sink) => sink.flush(),
            Self::Gzip(encoder) => encoder.try_finish().and_then(|()| encoder.get_mut().flush()),
            Self::Zstd(encoder) => encoder.do_finish().and_then(|()| encoder.get_mut().flush()),
        }?)
    }
}
