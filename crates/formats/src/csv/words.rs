//! What the text in a file's first rows shows of whether the first is a header.

use super::figures::{Column, is_missing_number};

/// Names that many columns have, and few values.
const USUAL_NAMES: [&str; 40] = [
    "address",
    "answer",
    "author",
    "category",
    "city",
    "code",
    "column",
    "comment",
    "content",
    "country",
    "date",
    "description",
    "email",
    "field",
    "file",
    "filename",
    "id",
    "key",
    "label",
    "language",
    "link",
    "message",
    "name",
    "note",
    "notes",
    "path",
    "prompt",
    "question",
    "source",
    "status",
    "target",
    "text",
    "timestamp",
    "title",
    "type",
    "url",
    "username",
    "uuid",
    "value",
    "word",
];

/// A form that values have, and names seldom.
#[derive(PartialEq)]
enum Form {
    EmailAddress,
    Url,
    Path,
    /// A UUID or a digest.
    Hexadecimal,
    /// Such as `SKU-1001`, with what stands before the number.
    Code(String),
    /// With the mark that ends it.
    Sentence(char),
}

impl Form {
    fn of(cell: &[u8]) -> Option<Self> {
        let text = str::from_utf8(cell).ok()?.trim();
        let words = text.split_whitespace().count();
        if words > 1 {
            return text.chars().last().filter(|end| words > 2 && ".!?".contains(*end)).map(Self::Sentence);
        }
        let stem = text.trim_end_matches(|mark: char| mark.is_ascii_digit());
        match text {
            _ if text.contains("://") || text.starts_with("www.") => Some(Self::Url),
            _ if text.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.')) => {
                Some(Self::EmailAddress)
            }
            _ if text.len() > 1 && text.starts_with('/') => Some(Self::Path),
            _ if text.len() >= 16 && text.chars().all(|mark| mark.is_ascii_hexdigit() || mark == '-') => {
                Some(Self::Hexadecimal)
            }
            _ => (stem.len() < text.len() && stem.starts_with(char::is_alphabetic)).then(|| Self::Code(stem.into())),
        }
    }
}

/// Whether the row that gave the names is plainly a header.
pub(super) fn is_header(columns: &[Column]) -> bool {
    // Such as `a,b,c` and `x,y`.
    let is_next_letter = |pair: &[Column]| match (pair[0].name, pair[1].name) {
        ([one], [next]) => one.is_ascii_alphabetic() && *next == one + 1,
        _ => false,
    };
    let are_letters = columns.len() > 1 && columns.windows(2).all(is_next_letter);
    are_letters || columns.iter().any(|column| has_usual_name(column) || is_named(column))
}

/// Such as `Name`, `user_id` and `First name`, but not `Kansas City`, nor `comment` in a column of kinds.
fn has_usual_name(column: &Column) -> bool {
    let name = String::from_utf8_lossy(column.name).trim().to_ascii_lowercase();
    let is_usual = match name.split_once(' ') {
        Some((_, rest)) => matches!(rest, "name" | "id"),
        None => name.rsplit('_').next().is_some_and(|last_word| USUAL_NAMES.contains(&last_word)),
    };
    is_usual && Form::of(column.name).is_none() && repeats(column) < 2
}

fn repeats(column: &Column) -> usize {
    column.values.iter().filter(|value| **value == column.name).count()
}

/// Whether a plain name stands above figures, or above values that all have a form.
fn is_named(column: &Column) -> bool {
    let words = column.name.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).count();
    let is_plain = (1..=3).contains(&words) && Form::of(column.name).is_none() && !is_missing_number(column.name);
    let have_forms = !column.values.is_empty() && column.values.iter().all(|value| Form::of(value).is_some());
    is_plain && (have_forms || column.names_figures())
}

/// What makes the column's name look like one of its values, in words. There are `rows` below it.
pub(super) fn likeness(column: &Column, rows: usize) -> Option<&'static str> {
    let repeats = repeats(column);
    // A survey's export has a column for each choice, which holds its own name or nothing.
    let is_choice = repeats == column.values.len() && repeats < rows;
    if repeats > 0 && !is_choice {
        return Some("a cell that comes again in its column");
    }
    let form = Form::of(column.name)?;
    let alike = column.values.iter().filter(|value| Form::of(value).as_ref() == Some(&form)).count();
    let (words, fewest) = match form {
        Form::EmailAddress => ("an e-mail address", 0),
        Form::Url => ("a URL", 0),
        Form::Hexadecimal => ("a UUID or a digest", 0),
        Form::Path => ("a path like those below it", 1),
        Form::Code(_) => ("a code like those below it", 1),
        Form::Sentence(_) => ("a sentence like those below it", 1),
    };
    (alike >= fewest && (rows == 0 || alike * 2 > column.values.len())).then_some(words)
}
