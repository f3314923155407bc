//! The first records of a file, by which it is known again after it has grown, or was written anew with the same records.

use std::sync::Arc;

use mapjob_model::Result;
use mapjob_model::spec::{FileInput, Format};
use mapjob_model::task::scratch_folder;

use crate::archive::start_of_tar;
use crate::source::fetch;
use crate::window::Window;
use crate::{
    Archive, Block, CsvState, MemberKind, ReadOptions, Shape, Source, archive_name, inspect_columns, open_reader,
};

const LENGTH: usize = 64 << 10;
const MOST_PIECES: usize = 4000;
/// Only this share of both identifies a file, so that it is found below records that were put on top of it.
const SHARE: usize = 4;
const TAR_BLOCK: usize = 512;
/// Once an archive has given records, members that the job does not read are passed over only up to here.
const FURTHEST_MEMBER: u64 = 4 << 20;

/// It is the same in every compression, and with every kind of line end.
pub struct Opening {
    /// A CSV file's, or else empty.
    pub header: Vec<u8>,
    /// Lines, rows, the parts of JSON between commas, or a tar's blocks. Any other file has one: its size and both ends.
    pub pieces: Vec<Vec<u8>>,
    /// How many of them identify the file, and would still be its first if it grew. At least one.
    pub lasting: usize,
}

impl Opening {
    /// `None` for a file with no records. It blocks.
    pub fn read(options: &ReadOptions, name: &str, source: Arc<dyn Source>) -> Result<Option<Self>> {
        let format = options.files.format;
        if options.files.archives && archive_name::is_archive(name) {
            return if archive_name::is_zip(name) { Self::ends(&*source) } else { Self::of_tar(source) };
        }
        let has_no_rows = || matches!(inspect_columns(options, name, source.clone()), Ok(Some(file)) if !file.has_rows);
        if source.size() <= LENGTH as u64 && has_no_rows() {
            return Ok(None);
        }
        if format.is_read_in_any_order() {
            return Self::ends(&*source);
        }
        let mut window = Window::open_start(options, name, &*source, LENGTH as u64)?;
        let bytes = window.peek(LENGTH + 1)?;
        match Self::of_text(options, &bytes[..bytes.len().min(LENGTH)]) {
            // All of it is the header, which other rows would have too.
            None if bytes.len() > LENGTH => Self::ends(&*source),
            opening => Ok(opening),
        }
    }

    /// As [`Self::read`], but by the rows of a Parquet file, and by the records in those of an archive's members that
    /// the job `wants`. These stay the same when the file is written anew with more.
    pub fn decode(
        options: &ReadOptions,
        name: &str,
        source: Arc<dyn Source>,
        wants: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Self>> {
        let decoded = match options.files.archives && archive_name::is_archive(name) {
            true => Self::of_members(options, name, source.clone(), wants),
            false => Self::of_file(options, name, source.clone()),
        };
        decoded.or_else(|error| if error.is_transient() { Err(error) } else { Self::read(options, name, source) })
    }

    /// The first member that has records identifies the archive, since any member may grow.
    fn of_members(
        options: &ReadOptions,
        name: &str,
        source: Arc<dyn Source>,
        wants: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Self>> {
        let mut archive = Archive::open(name, source.clone(), 0..source.size(), scratch_folder())?;
        let in_any_order = options.files.format.is_read_in_any_order();
        let mut opening: Option<Self> = None;
        while !opening.as_ref().is_some_and(Self::is_full)
            && let Some(member) = archive.next_member()?
        {
            if member.kind == MemberKind::File && wants(&member.path) {
                let bytes = archive.source_of(&member, in_any_order)?;
                match (&mut opening, Self::of_file(options, &archive.name_of(&member), bytes)?) {
                    (Some(opening), Some(next)) => opening.pieces.extend(next.pieces),
                    (Some(_), None) => {}
                    (None, first) => opening = first,
                }
            } else if opening.is_some() && member.start.saturating_add(member.size) > FURTHEST_MEMBER {
                break;
            }
        }
        Ok(opening)
    }

    fn is_full(&self) -> bool {
        self.pieces.len() >= MOST_PIECES || self.pieces.iter().map(Vec::len).sum::<usize>() >= LENGTH
    }

    fn of_file(options: &ReadOptions, name: &str, source: Arc<dyn Source>) -> Result<Option<Self>> {
        if options.files.format != Format::Parquet {
            return Self::read(options, name, source);
        }
        // The columns that a path gives would differ after a move.
        let own = ReadOptions::new(&FileInput { columns: Vec::new(), path_column: None, ..(*options.files).clone() })?;
        let shape = Shape::Text { keys: false };
        let mut reader = open_reader(&own, name, source.clone(), 0..source.size(), CsvState::default(), shape)?;
        let mut text = Vec::new();
        while text.len() < LENGTH {
            match reader.next_block()? {
                Some(Block::Text(records)) => text.extend_from_slice(records.bytes),
                Some(_) if text.is_empty() => return Self::ends(&*source),
                _ => break,
            }
        }
        Ok(Self::of_pieces(&[], text.split(|byte| *byte == b'\n').filter(|row| !row.is_empty())))
    }

    fn of_text(options: &ReadOptions, text: &[u8]) -> Option<Self> {
        let is_json = options.files.format == Format::Json;
        let delimiter = options.files.delimiter.as_ref().and_then(|delimiter| delimiter.bytes().last());
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r') || Some(*byte) == delimiter || is_json && *byte == b',';
        let mut text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        if is_json {
            // An array's closing bracket moves as it grows.
            text = text.trim_ascii().strip_prefix(b"[").map_or(text, |items| items.strip_suffix(b"]").unwrap_or(items));
        }
        let mut pieces = text.split(is_end).map(<[u8]>::trim_ascii).filter(|piece| !piece.is_empty());
        let has_header = options.files.format == Format::Csv && options.files.csv.header;
        let header = if has_header { pieces.next()? } else { &[] };
        let mut opening = Self::of_pieces(header, pieces)?;
        // Its writer may be in the middle of the last line. But the others must say enough without it.
        let may_be_cut = !is_json && !text.last().is_some_and(is_end);
        if may_be_cut && opening.lasting == opening.pieces.len() && opening.lasting > 2 {
            opening.lasting -= 1;
        }
        Some(opening)
    }

    fn of_pieces<'a>(header: &[u8], pieces: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let pieces: Vec<_> = pieces.take(MOST_PIECES).map(<[u8]>::to_vec).collect();
        let mut length = 0;
        let fits = |piece: &&Vec<u8>| {
            length += piece.len();
            length <= LENGTH / SHARE
        };
        let lasting = pieces.iter().take_while(fits).count().clamp(1, MOST_PIECES / SHARE);
        (!pieces.is_empty()).then(|| Self { header: header.to_vec(), pieces, lasting })
    }

    /// New members take the place of the closing zeros.
    fn of_tar(source: Arc<dyn Source>) -> Result<Option<Self>> {
        let bytes = start_of_tar(source, LENGTH)?;
        Ok(Self::of_pieces(&[], bytes.chunks(TAR_BLOCK).filter(|block| block.iter().any(|byte| *byte != 0))))
    }

    fn ends(source: &dyn Source) -> Result<Option<Self>> {
        let size = source.size();
        let head_end = size.min(LENGTH as u64);
        let tail_start = size.saturating_sub(LENGTH as u64).max(head_end);
        let parts = [&size.to_le_bytes()[..], &fetch(source, 0..head_end)?, &fetch(source, tail_start..size)?];
        Ok(Some(Self { header: Vec::new(), pieces: vec![parts.concat()], lasting: 1 }))
    }
}
