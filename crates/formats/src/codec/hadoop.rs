//! Snappy and LZ4 as Hadoop's `BlockCompressorStream` writes them.
//!
//! A block is the length of its text, and then chunks until they have given that much. A chunk is its own length and
//! its compressed bytes. Lengths are 32 bits, big-endian. There is no checksum, and no mark at the file's end.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use super::stored::{Stored, damaged, ends_early};

/// A chunk is as long as the writer's buffer, which is 256 KiB unless a job changed it.
const MAX_CHUNK: usize = 32 << 20;
/// No byte of LZ4 stands for more bytes of text than this.
const MAX_LZ4_RATIO: usize = 255;

#[derive(Clone, Copy)]
pub(super) enum BlockCodec {
    Snappy,
    Lz4,
}

pub(super) struct HadoopBlocks {
    codec: BlockCodec,
    stored: Stored,
    /// How much text the block's remaining chunks must give.
    owed: usize,
    chunk: Vec<u8>,
    text: Vec<u8>,
    unread: Range<usize>,
}

impl HadoopBlocks {
    pub fn new(codec: BlockCodec, stored: Stored) -> Self {
        Self { codec, stored, owed: 0, chunk: Vec::new(), text: Vec::new(), unread: 0..0 }
    }

    fn read_length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.stored.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes) as usize)
    }

    fn decode_chunk(&mut self) -> io::Result<()> {
        let too_long = || damaged("it is not framed, nor in Hadoop's blocks with chunks of at most 32 MiB");
        let length = self.read_length()?;
        if length > MAX_CHUNK {
            return Err(too_long());
        }
        self.chunk.clear();
        if self.stored.by_ref().take(length as u64).read_to_end(&mut self.chunk)? < length {
            return Err(ends_early());
        }
        let room = match self.codec {
            BlockCodec::Snappy => snap::raw::decompress_len(&self.chunk).map_err(damaged)?,
            BlockCodec::Lz4 => length.saturating_mul(MAX_LZ4_RATIO).min(self.owed).min(MAX_CHUNK),
        };
        if room > self.owed.min(MAX_CHUNK) {
            return Err(too_long());
        }
        if self.text.len() < room {
            // Zeroed memory that is newly allocated takes no pages until it is written.
            self.text = vec![0; room];
        }
        let text = &mut self.text[..room];
        let length = match self.codec {
            BlockCodec::Snappy => snap::raw::Decoder::new().decompress(&self.chunk, text).map_err(damaged)?,
            BlockCodec::Lz4 => lz4_flex::block::decompress_into(&self.chunk, text).map_err(damaged)?,
        };
        self.owed -= length;
        self.unread = 0..length;
        Ok(())
    }
}

impl Read for HadoopBlocks {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            if self.owed > 0 {
                self.decode_chunk()?;
            } else if self.stored.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.owed = self.read_length()?;
            }
        }
        let length = (&self.text[self.unread.clone()]).read(text)?;
        self.unread.start += length;
        Ok(length)
    }
}
