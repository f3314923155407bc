//! The first bytes of a file, which give away a wrong setting or a format that is not read.

use std::io::Read;

use encoding_rs::{UTF_16BE, UTF_16LE};
use mapjob_model::spec::InputCompression;
use mapjob_model::{Error, Result};

use crate::archive_name::is_archive;
use crate::codec::{Brotli, Codec};
use crate::error::corrupt;
use crate::{ReadOptions, Source};

/// How many bytes are looked at. Fewer mean that they are the whole file.
pub(crate) const FIRST_BYTES: usize = 4 << 10;
const TAR_MARK_AT: usize = 257;
/// Compressed data has nearly all 256 byte values among its first bytes, and text in any encoding has far fewer.
const MANY_VALUES: usize = 230;

/// The longest magic number that [`marked_codec`] knows.
const MAGIC_BYTES: u64 = 10;

/// Whether it is left to the file's first bytes to say that it is compressed. Firehose, for one, writes gzip with no
/// extension.
pub(crate) fn may_hide_codec(options: &ReadOptions, name: &str) -> bool {
    options.files.compression == InputCompression::Auto && Codec::of(options, name) == Codec::None && !is_archive(name)
}

/// Whether they do say so. It blocks.
pub(crate) fn hides_codec(options: &ReadOptions, name: &str, source: &dyn Source) -> Result<bool> {
    if !may_hide_codec(options, name) {
        return Ok(false);
    }
    let magic = read_magic(source.open(0..source.size().min(MAGIC_BYTES))?)?;
    Ok(marked_codec(&magic).is_some())
}

pub(crate) fn read_magic(stored: impl Read) -> Result<Vec<u8>> {
    let mut magic = Vec::new();
    stored.take(MAGIC_BYTES).read_to_end(&mut magic)?;
    Ok(magic)
}

/// Refuses text that starts as something else does, and what is no text at all. `first` has been through
/// `codec`. `compression: none` vouches for the bytes.
pub(crate) fn check_text(options: &ReadOptions, name: &str, codec: Codec, first: &[u8]) -> Result<()> {
    match first {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err(corrupt("the file is UTF-32, which `encoding` does not offer: save it as UTF-8"));
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] if options.encoding.is_none() => {
            return Err(corrupt("the file starts with a UTF-16 byte order mark: set `encoding: utf-16`"));
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Ok(()),
        _ if options.files.compression == InputCompression::None => return Ok(()),
        [b'P', b'A', b'R', b'1', 0x15, ..] => return Err(corrupt("the file is Parquet: set `format: parquet`")),
        _ if name.to_ascii_lowercase().ends_with(".lzo_deflate") => return Err(unread(LZO)),
        _ => check_stored(first)?,
    }
    if let Some(inner) = marked_codec(first) {
        return Err(if is_archive(name) { tar_archive() } else { still_compressed(codec, inner.name()) });
    }
    if options.encoding.is_some_and(|encoding| encoding == UTF_16LE || encoding == UTF_16BE) {
        return Ok(());
    }
    let has_delimiter = options.files.delimiter.is_some();
    if let [a, 0, b, 0, c, 0, d, 0, ..] | [0, a, 0, b, 0, c, 0, d, ..] = *first
        && ![a, b, c, d].contains(&0)
        && options.encoding.is_none()
        && !has_delimiter
    {
        return Err(corrupt(
            "the file looks like UTF-16: set `encoding` to utf-16le or utf-16be, or `compression: none` to pass its \
             bytes through",
        ));
    }
    if !has_control_bytes(first) {
        return Ok(());
    }
    if let Some(inner) = unmarked_codec(first) {
        return Err(still_compressed(codec, inner));
    }
    let is_binary = !has_delimiter && first.contains(&0) && !is_utf8(first) || distinct_values(first) >= MANY_VALUES;
    if is_binary && options.files.compression == InputCompression::Auto {
        return Err(corrupt(format!(
            "the file does not look like text: set `format: file` to map it whole, add it to `exclude`, or state \
             `compression: {}` to read its bytes as they are",
            codec.name()
        )));
    }
    Ok(())
}

const LZO: &str = "compressed with LZO";

/// Refuses a file of a format that no setting reads.
pub(crate) fn check_stored(first: &[u8]) -> Result<()> {
    let is_tar =
        matches!(first.get(TAR_MARK_AT..), Some([b'u', b's', b't', b'a', b'r', 0 | b' ', ..])) && first[99] == 0;
    Err(match first {
        [b'O', b'b', b'j', 1, ..] => unread("Avro"),
        // A header such as `ORCID,name` starts with the same letters.
        [b'O', b'R', b'C', ..] if has_control_bytes(first) => unread("ORC"),
        [b'S', b'E', b'Q', 2..=6, ..] => unread("a Hadoop SequenceFile"),
        [b'R', b'C', b'F', 1, ..] if first.contains(&0) => unread("a Hive RCFile"),
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0, ..] => unread("Arrow or Feather"),
        [0x89, b'L', b'Z', b'O', 0, ..] => unread(LZO),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, 0, 0, ..] => archive("a ZIP archive or an Excel workbook", ".zip"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => unread("an old Office document"),
        [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => unread("a 7z archive"),
        [0x1f, 0x9d, 0x89..=0x90, ..] => unread("compressed with Unix compress"),
        [b'L', b'Z', b'I', b'P', 1, ..] => unread("compressed with lzip"),
        [0x5d, 0, 0, _, _, 0xff, 0xff, 0xff, 0xff, ..] => unread("compressed with lzma, the forerunner of xz"),
        [0x02, 0x21, 0x4c, 0x18, ..] => unread("in the legacy form of `lz4 -l`"),
        [0x82, b'S', b'N', b'A', b'P', b'P', b'Y', ..] => unread("in snappy-java's own form of Snappy"),
        _ if is_tar => tar_archive(),
        _ => return Ok(()),
    })
}

fn unread(what: &str) -> Error {
    corrupt(format!(
        "the file is {what}, which MapJob does not read: convert it to Parquet, CSV or JSON, or set `format: file` and \
         read it with a command"
    ))
}

pub(crate) fn tar_archive() -> Error {
    archive("a tar archive", ".tar, .tar.gz or the like")
}

fn archive(what: &str, extensions: &str) -> Error {
    corrupt(format!(
        "the file is {what}. `archives: true` reads the members of an archive that is named {extensions}, unless it is \
         within another. Or set `format: file`, and read it with a command"
    ))
}

fn still_compressed(undone: Codec, inner: &str) -> Error {
    corrupt(match undone {
        Codec::None => {
            format!("the file holds compressed data, but its extension does not say so: set `compression: {inner}`")
        }
        _ => format!("the file is compressed twice, and `compression` undoes one layer; `{inner}` is left"),
    })
}

/// The codec whose magic number the bytes start with.
pub(crate) fn marked_codec(first: &[u8]) -> Option<Codec> {
    Some(match first {
        [0x1f, 0x8b, 8, ..] => Codec::Gzip,
        // A skippable frame looks the same in zstd and lz4. It is pzstd that writes one first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Codec::Zstd,
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', b'&', b'S', b'Y', ..]
        | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, b'r', b'E', b'8', b'P', 0x90, ..] => Codec::Bzip2,
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Codec::Xz,
        [0x04, 0x22, 0x4d, 0x18, ..] => Codec::Lz4,
        [0xff, 6, 0, 0, b's', b'N', b'a', b'P', ..] => Codec::Snappy,
        _ => return None,
    })
}

/// The codecs that have no magic number are known by whether the bytes decode.
fn unmarked_codec(first: &[u8]) -> Option<&'static str> {
    let is_whole = first.len() < FIRST_BYTES;
    let mut rest = first;
    if decodes(flate2::bufread::ZlibDecoder::new(first), !is_whole) {
        Some("deflate")
    } else if is_hadoop_block(first) {
        // Read as Snappy, a chunk starts with the length of its text, and then a literal.
        let text_length = u32::from_be_bytes(*first.first_chunk()?) as usize;
        let is_snappy = snap::raw::decompress_len(&first[8..]).is_ok_and(|length| length == text_length);
        Some(if is_snappy { "snappy" } else { "lz4` or `compression: snappy" })
    } else if is_whole {
        (decodes(Brotli::new(&mut rest), false) && rest.is_empty()).then_some("brotli")
    } else {
        // Many bytes pass for the start of brotli, so these must also look compressed.
        (!is_utf8(first) && decodes(Brotli::new(first), true)).then_some("brotli")
    }
}

/// Whether a decoder reaches the end of its stream. If it has only the file's start, it is enough that it gives more
/// than it got.
fn decodes(decoder: impl Read, is_cut: bool) -> bool {
    const ENOUGH: u64 = 1 << 20;
    let mut text = Vec::new();
    decoder.take(ENOUGH).read_to_end(&mut text).is_ok() || is_cut && text.len() > FIRST_BYTES
}

/// Whether the bytes start with the lengths of a block's text and of a first chunk that could hold it.
fn is_hadoop_block(first: &[u8]) -> bool {
    let [0, a, b, c, 0, d @ 0..16, e, f, ref rest @ ..] = *first else { return false };
    let [text, chunk] = [[0, a, b, c], [0, d, e, f]].map(|length| u32::from_be_bytes(length) as usize);
    text > 0 && (2..=text + text / 6 + 32).contains(&chunk) && (chunk <= rest.len() || first.len() == FIRST_BYTES)
}

fn has_control_bytes(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |found, &byte| found | (byte < b'\t') | (byte > b'\r') & (byte < 0x1b))
}

/// The bytes may end in the middle of a character.
fn is_utf8(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none())
}

fn distinct_values(bytes: &[u8]) -> usize {
    let mut seen = [false; 256];
    bytes.iter().for_each(|&byte| seen[usize::from(byte)] = true);
    seen.iter().filter(|&&seen| seen).count()
}
