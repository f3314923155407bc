//! Files that stand in for a Secret.
//!
//! A value is taken as written, as by `kubectl create secret --from-env-file`. The dotenv crates would expand a `$`
//! in a password and cut it at a ` #`.

use std::fs;
use std::path::Path;

use mapjob_model::{Error, Reason, Result, Secret};

pub fn read(path: &Path) -> Result<Secret> {
    let read = || if path.is_dir() { Secret::from_folder(path) } else { parse(&fs::read_to_string(path)?) };
    read().map_err(|error: Error| Error::new(Reason::InvalidSpec, error.message).about(path.display()))
}

/// No error quotes a line, which may hold a password.
fn parse(text: &str) -> Result<Secret> {
    let mut keys = Vec::new();
    let mut lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    while let Some((number, line)) = lines.next() {
        let wrong = |what: &str| Error::new(Reason::InvalidSpec, format!("line {number} {what}"));
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (key, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=').unwrap_or_default();
        let key = key.trim();
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err(wrong("is not KEY=VALUE"));
        }
        let mut value = value.trim().to_owned();
        if let Some(quote) = value.chars().next().filter(|first| ['"', '\''].contains(first)) {
            value.remove(0);
            while !value.ends_with(quote) {
                let (_, more) = lines.next().ok_or_else(|| wrong("opens a quote that does not end a line"))?;
                value += "\n";
                value += more.trim_end();
            }
            value.pop();
        }
        keys.push((key, value));
    }
    Ok(keys.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_taken_as_written_however_the_file_was_saved() {
        let text = "\u{feff}password=a$HOME b #c\\n=\r\n\r\n# note\r\nexport user = 'o'x' \r\nca.crt=\"A\r\nB\"\r\n";
        let expected = [("password", "a$HOME b #c\\n="), ("user", "o'x"), ("ca.crt", "A\nB")];
        assert!(parse(text).unwrap() == expected.into_iter().collect());
    }

    #[test]
    fn a_wrong_line_is_named_but_not_quoted() {
        assert_eq!(parse("a=1\npassword: hunter2=").unwrap_err().message, "line 2 is not KEY=VALUE");
        assert_eq!(parse("a='hunter2\nb=2").unwrap_err().message, "line 1 opens a quote that does not end a line");
    }
}
