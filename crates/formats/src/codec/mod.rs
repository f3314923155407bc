//! Compression that covers a whole file.

mod brotli;
mod compressor;
mod hadoop;
mod kind;
mod lz4;
mod stored;
mod streams;

use std::io::{self, BufReader, Cursor, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};
use liblzma::stream::{CONCATENATED, Stream as XzStream};
use mapjob_model::{Error, Result, Size};

pub(crate) use self::brotli::Brotli;
pub(crate) use self::compressor::Compressor;
use self::hadoop::{BlockCodec, HadoopBlocks};
pub(crate) use self::kind::Codec;
use self::lz4::Lz4Frame;
pub(crate) use self::stored::Bytes;
use self::stored::Stored;
use self::streams::Streams;
use crate::error::corrupt;
use crate::signature;

const COMPRESSED_BUFFER: u64 = 128 << 10;
/// The most past text that zstd and xz may keep, as a power of two. It is the default limit of the zstd program, and
/// twice what `xz -9` needs.
const MAX_WINDOW_LOG: u32 = 27;
/// What the xz decoder needs beside its window.
const XZ_STATE: u64 = 1 << 20;

impl Codec {
    /// The text of a whole file, through all the streams that were joined in it.
    pub fn decode(self, mut stored: Bytes, size: u64) -> Result<Bytes> {
        let mut first = Vec::new();
        stored.by_ref().take(signature::FIRST_BYTES as u64).read_to_end(&mut first)?;
        signature::check_stored(&first)?;
        let is_framed = signature::marked_codec(&first).is_some();
        // Progress goes by the bytes that have been read, so a small file is not read far ahead of its records.
        let ahead = (size / 32).clamp(4 << 10, COMPRESSED_BUFFER) as usize;
        let stored: Stored = BufReader::with_capacity(ahead, Box::new(Cursor::new(first).chain(stored)));
        Ok(match self {
            Self::None => Box::new(stored),
            Self::Bzip2 => unreachable!("bzip2 is read by block, since it can be cut"),
            Self::Gzip => Box::new(Streams::<GzDecoder<Stored>>::new(stored)),
            Self::Deflate => Box::new(Streams::<ZlibDecoder<Stored>>::new(stored)),
            Self::Brotli => Box::new(Streams::<Brotli<Stored>>::new(stored)),
            Self::Lz4 if is_framed => Box::new(Streams::<Lz4Frame>::new(stored)),
            Self::Lz4 => Box::new(HadoopBlocks::new(BlockCodec::Lz4, stored)),
            Self::Snappy if is_framed => Box::new(snap::read::FrameDecoder::new(stored)),
            Self::Snappy => Box::new(HadoopBlocks::new(BlockCodec::Snappy, stored)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stored)?;
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                Box::new(decoder)
            }
            Self::Xz => {
                let stream = XzStream::new_stream_decoder((1 << MAX_WINDOW_LOG) + XZ_STATE, CONCATENATED);
                Box::new(liblzma::bufread::XzDecoder::new_stream(stored, stream.map_err(io::Error::from)?))
            }
        })
    }

    /// The error for a decoder's complaint. A failure of the store passes through as it is.
    pub fn explain(self, error: io::Error) -> Error {
        if self == Self::None || error.raw_os_error().is_some() {
            return error.into();
        }
        let codec = self.name();
        error.downcast().unwrap_or_else(|error| {
            corrupt(match self.smaller_window(&error) {
                Some(command) => format!(
                    "the {codec} data needs a window of more than {}, which is the limit: compress it again with at \
                     most `{command}`, or set `format: file` and decompress it in a command",
                    Size(1 << MAX_WINDOW_LOG).rounded()
                ),
                None => format!(
                    "the {codec} data is cut off or damaged ({error}); if the file is not {codec}, set `compression`"
                ),
            })
        })
    }

    /// If the decoder refused the size of the file's window, the command that makes the largest one that it takes.
    fn smaller_window(self, error: &io::Error) -> Option<&'static str> {
        match self {
            // The zstd crate passes on only the text of an error.
            Self::Zstd => error.to_string().contains("too much memory").then_some("zstd --long=27"),
            Self::Xz => matches!(error.get_ref()?.downcast_ref()?, liblzma::stream::Error::MemLimit).then_some("xz -9"),
            _ => None,
        }
    }
}
