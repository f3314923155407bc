//! The bytes that have a meaning in a CSV file.

use mapjob_model::spec::CsvInput;

use crate::encoding::BOM;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub separator: u8,
    /// Whether one space after a separator belongs to the separator.
    pub skips_space: bool,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
}

pub(crate) fn check_separator(separator: char) -> Result<(), &'static str> {
    match separator {
        '"' | '\n' | '\r' => Err("it cannot be a quote or a line end"),
        _ if !separator.is_ascii() => Err("it must be one ASCII character"),
        _ => Ok(()),
    }
}

impl Dialect {
    /// A separator and a quote, and no other byte with a meaning.
    pub const fn basic(separator: u8, quote: u8) -> Self {
        Self { separator, skips_space: false, quote: Some(quote), escape: None, comment: None }
    }

    /// Files that were joined have their headers among the rows, with their byte order marks and their own use of quotes.
    #[inline]
    pub fn is_header_again(self, row: &[u8], header: &[u8]) -> bool {
        let is_text = |byte: &&u8| Some(**byte) != self.quote;
        let row = row.strip_prefix(BOM).unwrap_or(row);
        !header.is_empty() && row.iter().filter(is_text).eq(header.iter().filter(is_text))
    }

    /// An error starts with the name of the setting that is wrong.
    pub fn of(csv: &CsvInput) -> Result<Self, String> {
        check_separator(csv.separator_or_comma()).map_err(|why| format!("separator: {why}"))?;
        if !csv.header && (csv.trust_header || csv.repeated_header.is_some() || csv.units_row.is_some()) {
            return Err(
                "header: `trustHeader`, `repeatedHeader` and `unitsRow` apply only to files that have one".into()
            );
        }
        let separator = csv.separator_or_comma() as u8;
        let mut taken = vec![separator];
        let mut mark = |setting: &str, text: String| match *text.as_bytes() {
            [] => Ok(None),
            [byte] if byte.is_ascii_graphic() && !taken.contains(&byte) => {
                taken.push(byte);
                Ok(Some(byte))
            }
            _ => Err(format!("{setting}: it must be one visible ASCII character that has no other use in `csv`")),
        };
        let quote = mark("quote", csv.quote.clone())?;
        // A quote that escapes itself is a doubled quote, which is always read.
        let escape = csv.escape.map(String::from).filter(|escape| *escape != csv.quote);
        let escape = mark("escape", escape.unwrap_or_default())?;
        let comment = mark("comment", csv.comment.clone().unwrap_or_default())?;
        Ok(Self { separator, skips_space: false, quote, escape, comment })
    }

    /// The same with another separator, if that byte can be one.
    pub fn with_separator(self, separator: u8) -> Option<Self> {
        let is_free = ![self.quote, self.escape, self.comment].contains(&Some(separator));
        (is_free && check_separator(separator.into()).is_ok()).then_some(Self { separator, skips_space: false, ..self })
    }

    /// Whether a line end can be part of a cell.
    pub fn can_span_lines(self) -> bool {
        self.quote.is_some() || self.escape.is_some()
    }

    /// Whether the escape before `byte` is dropped. Before any other byte it is an ordinary character, as in `c:\temp`.
    pub fn is_escapable(self, byte: u8) -> bool {
        [self.separator, b'\n', b'\r'].contains(&byte) || [self.quote, self.escape, self.comment].contains(&Some(byte))
    }
}

/// A separator as a manifest spells it.
pub(super) fn spelled(separator: u8) -> String {
    format!("{:?}", char::from(separator).to_string())
}
