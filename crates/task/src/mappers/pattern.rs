//! Finds the records that match a regular expression by searching whole blocks.

use std::ops::Range;

use mapjob_model::{Error, Reason, Result, clip_start};
use memchr::{memchr, memmem, memrchr};
use regex::bytes::Regex;
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};
use regex_syntax::{ParserBuilder, hir::Repetition};

#[derive(Clone)]
pub(super) struct Pattern {
    /// The pattern as written, for one record.
    pub(super) record: Regex,
    /// Matches inside every line that `record` matches, and never across a line end.
    lines: Regex,
    /// Whether `lines` matches inside no other line.
    exact: bool,
    /// What every match starts with, if that is two or three bytes. The regex crate would then stop at each copy of
    /// the first, and in a log that is often a quote or a bracket.
    short_start: Option<memmem::Finder<'static>>,
}

impl Pattern {
    pub(super) fn new(field: &str, pattern: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::new(
                Reason::InvalidSpec,
                format!("{field} is not a valid regular expression: {}", clip_start(why, 400)),
            )
        };
        let hir = ParserBuilder::new().utf8(false).build().parse(pattern).map_err(|error| invalid(&explain(&error)))?;
        let record = Regex::new(pattern).map_err(|error| invalid(&error.to_string()))?;
        let mut exact = true;
        // The rewritten pattern may be past the compiler's limits. Every line is then a candidate.
        let lines = Regex::new(&within_line(&hir, &mut exact).to_string()).or_else(|_| {
            exact = false;
            Regex::new("")
        });
        let starts = Extractor::new().extract(&hir);
        let short_start = starts.longest_common_prefix().filter(|start| (2..=3).contains(&start.len()));
        let short_start = short_start.map(|start| memmem::Finder::new(start).into_owned());
        Ok(Self { record, lines: lines.map_err(|error| invalid(&error.to_string()))?, exact, short_start })
    }

    /// The first matching line of LF-ended `lines` from the line that starts at `from`, without its LF.
    #[inline]
    pub(super) fn next_line(&self, lines: &[u8], mut from: usize) -> Option<Range<usize>> {
        while from < lines.len() {
            let (inside, is_sure) = match &self.short_start {
                Some(start) => (from + start.find(&lines[from..])?, false),
                None => (self.lines.shortest_match_at(lines, from)?, self.exact),
            };
            let end = inside + memchr(b'\n', &lines[inside..])?;
            let start = memrchr(b'\n', &lines[from..inside]).map_or(from, |at| from + at + 1);
            if is_sure || self.record.is_match(&lines[start..end]) {
                return Some(start..end);
            }
            from = end + 1;
        }
        None
    }
}

/// The parser's own text draws the pattern over several lines, which status has no room for.
fn explain(error: &regex_syntax::Error) -> String {
    let (kind, span) = match error {
        regex_syntax::Error::Parse(error) => (error.kind().to_string(), error.span()),
        regex_syntax::Error::Translate(error) => (error.kind().to_string(), error.span()),
        other => return other.to_string(),
    };
    format!("{kind}, at character {}", span.start.column)
}

/// Rewrites a pattern so that it treats LF as the edge of the text. An assertion that could judge a line end
/// otherwise than that edge is dropped, which clears `exact`.
fn within_line(hir: &Hir, exact: &mut bool) -> Hir {
    match hir.kind() {
        HirKind::Literal(literal) if literal.0.contains(&b'\n') => Hir::fail(),
        HirKind::Empty | HirKind::Literal(_) => hir.clone(),
        HirKind::Class(class) => {
            let mut class = class.clone();
            match &mut class {
                Class::Unicode(class) => class.difference(&ClassUnicode::new([ClassUnicodeRange::new('\n', '\n')])),
                Class::Bytes(class) => class.difference(&ClassBytes::new([ClassBytesRange::new(b'\n', b'\n')])),
            }
            Hir::class(class)
        }
        HirKind::Look(Look::Start | Look::StartLF) => Hir::look(Look::StartLF),
        HirKind::Look(Look::End | Look::EndLF) => Hir::look(Look::EndLF),
        HirKind::Look(_) => {
            *exact = false;
            Hir::empty()
        }
        HirKind::Repetition(repetition) => {
            // The group keeps `(?:a+)?` from being printed as the lazy `a+?`.
            let sub = Box::new(within_line(&repetition.sub, exact));
            let sub = Box::new(Hir::capture(regex_syntax::hir::Capture { index: 1, name: None, sub }));
            Hir::repetition(Repetition { sub, ..*repetition })
        }
        HirKind::Capture(capture) => within_line(&capture.sub, exact),
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(|part| within_line(part, exact)).collect()),
        HirKind::Alternation(parts) => Hir::alternation(parts.iter().map(|part| within_line(part, exact)).collect()),
    }
}
