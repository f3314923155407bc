//! Text for people, and the two streams that it goes to.

mod live;
mod numbers;
mod status;
mod terminal;

use std::fmt::Display;
use std::io::{self, Write};

use crate::stop::Done;
pub use live::Live;
pub use numbers::{bar, count, grouped, period};
pub use status::{Place, counters, elapsed, phase, problem, split_counts, split_map};
pub use terminal::{note, printable};

/// A line on stdout. `println!` would panic when the reader has left.
pub fn line(text: impl Display) -> Done {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn json(value: &impl serde::Serialize) -> Done {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut stdout, value).map_err(io::Error::from)?;
    writeln!(stdout)?;
    Ok(stdout.flush()?)
}

/// `text` indented, and wrapped at spaces when stdout is a terminal. A path is never broken.
pub fn paragraph(indent: usize, text: &str) -> String {
    let width = console::Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
    let indent = " ".repeat(indent);
    let options = textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(printable(text).trim_end(), options.initial_indent(&indent).subsequent_indent(&indent))
}
