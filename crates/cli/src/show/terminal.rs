//! Writing to a terminal without harm.

use std::fmt::Display;
use std::io::{self, Write};

/// A line on stderr.
pub fn note(text: impl Display) {
    writeln!(io::stderr(), "{text}").ok();
}

/// Text from a mapper, a file name or a server, less what a terminal would obey.
pub fn printable(text: &str) -> String {
    console::strip_ansi_codes(text).replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mapper_cannot_drive_the_terminal() {
        assert_eq!(super::printable("\x1b[2Ja\x07\r\n\tb\u{9b}"), "a\n\tb");
    }
}
