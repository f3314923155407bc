//! Text in another encoding, as UTF-8.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use encoding_rs::{Decoder, DecoderResult, Encoding};

pub(crate) const BOM: &[u8] = b"\xef\xbb\xbf";

/// Stands for a sequence that the encoding does not allow. UTF-8 never has this byte, so a reader can tell the record
/// from one that holds a true U+FFFD, and makes it a bad record.
pub(crate) const MALFORMED: u8 = 0xff;
const BUFFER: usize = 32 << 10;

/// How a record starts where a file was truncated under its writer, which went on at its old offset.
pub(crate) const HOLE: &[u8] = b"\0\0";
pub(crate) const HAS_NUL: &str =
    "the line has NUL bytes, as logrotate's copytruncate or a crash leaves them; remove them with `tr -d '\\0'`";

pub(crate) struct Decoded<R> {
    encoded: BufReader<R>,
    /// `None` once the file has ended.
    decoder: Option<Decoder>,
    text: Vec<u8>,
    unread: Range<usize>,
}

impl<R: Read> Decoded<R> {
    /// A byte order mark overrides `encoding`, and is dropped.
    pub fn new(encoding: &'static Encoding, encoded: R) -> Self {
        let encoded = BufReader::with_capacity(BUFFER, encoded);
        Self { encoded, decoder: Some(encoding.new_decoder()), text: vec![0; BUFFER + 1], unread: 0..0 }
    }
}

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.encoded.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut self.text[..BUFFER], is_last);
            self.encoded.consume(read);
            self.unread = 0..written;
            match result {
                DecoderResult::Malformed(..) => (self.text[written], self.unread.end) = (MALFORMED, written + 1),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
            }
        }
        let length = (&self.text[self.unread.clone()]).read(text)?;
        self.unread.start += length;
        Ok(length)
    }
}

/// Why a record that is not UTF-8 once it has been decoded from `encoding` is a bad record.
pub(crate) fn malformed(encoding: Option<&'static Encoding>) -> String {
    match encoding {
        None => "the row is not UTF-8: set `encoding` to the file's, such as windows-1252".into(),
        Some(encoding) => format!("the record has bytes that are not {}: check `encoding`", encoding.name()),
    }
}
