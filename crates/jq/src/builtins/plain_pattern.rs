//! Patterns that mean the same to an automaton as to Oniguruma, on one line of ASCII. The automaton is several times as fast.

use mapjob_text::ascii::is_ascii;
use regex::bytes::{Regex, RegexBuilder};

/// The two syntaxes read these in different ways.
const OTHERWISE: [&str; 14] = ["++", "*+", "?+", "}+", "}?", "(*", "[]", "[^]", "&&", "--", "~~", "{,", "{ ", "[:"];

pub(super) struct PlainPattern(Regex);

impl PlainPattern {
    /// `pattern` is one that Oniguruma has compiled.
    pub fn new(pattern: &str, flags: &str) -> Option<Self> {
        let has_plain_flags = flags.chars().all(|flag| matches!(flag, 'g' | 'i'));
        let mut builder = RegexBuilder::new(pattern);
        builder.unicode(false).case_insensitive(flags.contains('i')).size_limit(1 << 20);
        (has_plain_flags && is_plain(pattern)).then(|| builder.build().ok().map(Self))?
    }

    /// `None` for a text on which the two may differ.
    #[inline]
    pub fn is_match(&self, text: &str) -> Option<bool> {
        let text = text.as_bytes();
        (is_ascii(text) && memchr::memchr(b'\n', text).is_none()).then(|| self.0.is_match(text))
    }
}

fn is_plain(pattern: &str) -> bool {
    let mut rest = pattern.as_bytes();
    let mut is_in_class = false;
    while let [first, after @ ..] = rest {
        rest = after;
        match (first, after) {
            (b'\\', [escaped, after @ ..]) if br"dDwWsS.\/()[]{}|*+?^$-".contains(escaped) => rest = after,
            (b'\\', [b'b', after @ ..]) if !is_in_class => rest = after,
            (b'\\' | ..b' ' | 0x7F.., _) => return false,
            (b'[', _) if is_in_class => return false,
            (b'[' | b']', _) => is_in_class = *first == b'[',
            (b'(', [b'?', kind, ..]) if *kind != b':' => return false,
            (b'{', _) if !is_in_class => {
                let count = after.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b',')).count();
                if after.get(count) != Some(&b'}') {
                    return false;
                }
            }
            _ => {}
        }
    }
    !OTHERWISE.iter().any(|other| pattern.contains(other))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builtins::Search;

    #[test]
    fn random_patterns_match_what_they_do_in_oniguruma() {
        let parts = r"a b A 1 - . ^ $ | ( ( ) ) (?: [ [ [^ ] ] * + ? {2} {0,1} {1,} {2,1} { } , \d \w \W \s \b \. \] \\ & a-z _ :";
        let parts = Vec::from_iter(parts.split(' ').chain([" "]));
        let mut random = fastrand::Rng::with_seed(1);
        let mut compared = 0;
        for _ in 0..40_000 {
            let pattern: String = (0..random.u8(1..8)).map(|_| *random.choice(&parts).unwrap()).collect();
            let flags = random.choice(["", "i"]).unwrap();
            let Ok(search) = Search::new(&pattern, flags) else { continue };
            let Some(plain) = PlainPattern::new(&pattern, flags) else { continue };
            for _ in 0..20 {
                let letter = |_| char::from(*random.choice(b"aaabAB1-. ]\\_,\r\x0b\x1f").unwrap());
                let text: String = (0..compared % 6).map(letter).collect();
                assert_eq!(plain.is_match(&text), search.find(&text, 0, None).ok(), "{pattern:?} on {text:?}");
                compared += 1;
            }
        }
        assert!(compared > 100_000, "{compared}");
    }
}
