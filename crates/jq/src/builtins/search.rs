//! Regular expressions, on Oniguruma with jq's syntax and flags.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use onig::{MatchParam, Regex, RegexOptions, Region, SearchOptions, Syntax};

use super::plain_pattern::PlainPattern;
use crate::stop::{Result, fail};
use crate::value::{Array, Object, Text, Value};

pub(super) const CACHED: usize = 64;
/// An automaton takes long to build, so a pattern gets one only after so many tests.
const TESTS_BEFORE_AUTOMATON: u32 = 500;

/// A compiled pattern.
pub(crate) struct Search {
    pattern: String,
    flags: String,
    regex: Regex,
    /// The name of each group, from the first.
    names: Vec<Option<Text<'static>>>,
    tests: Cell<u32>,
    plain: OnceCell<Option<PlainPattern>>,
}

/// The patterns that a thread has used.
#[derive(Default)]
pub(super) struct Cache(RefCell<Vec<Rc<Search>>>);

impl Cache {
    pub fn get(&self, pattern: &str, flags: &str) -> std::result::Result<Rc<Search>, String> {
        let mut cache = self.0.borrow_mut();
        // The flags are mostly empty, and `memcmp` is slow on the dangling address of an empty string.
        let is_same = |known: &&Rc<Search>| known.pattern == pattern && known.flags.bytes().eq(flags.bytes());
        if let Some(known) = cache.iter().find(is_same) {
            return Ok(known.clone());
        }
        let search = Rc::new(Search::new(pattern, flags)?);
        // Patterns that come from records take turns in the last place, so they do not drive out the filter's own.
        cache.truncate(CACHED - 1);
        cache.push(search.clone());
        Ok(search)
    }
}

impl Search {
    pub fn new(pattern: &str, flags: &str) -> std::result::Result<Self, String> {
        let mut options = RegexOptions::REGEX_OPTION_CAPTURE_GROUP;
        for flag in flags.chars() {
            options |= match flag {
                'g' => RegexOptions::REGEX_OPTION_NONE,
                'i' => RegexOptions::REGEX_OPTION_IGNORECASE,
                'x' => RegexOptions::REGEX_OPTION_EXTEND,
                'n' => RegexOptions::REGEX_OPTION_FIND_NOT_EMPTY,
                's' => RegexOptions::REGEX_OPTION_SINGLELINE,
                'm' => RegexOptions::REGEX_OPTION_MULTILINE,
                'p' => RegexOptions::REGEX_OPTION_SINGLELINE | RegexOptions::REGEX_OPTION_MULTILINE,
                'l' => RegexOptions::REGEX_OPTION_FIND_LONGEST,
                _ => return Err(format!("{flags} is not a valid modifier string")),
            };
        }
        let compile = |pattern: &str| Regex::with_options(pattern, options, Syntax::perl_ng());
        // Released filters may spell a named group as `(?P<name>`, which jq refuses.
        let regex = compile(pattern).or_else(|error| compile(&pattern.replace("(?P<", "(?<")).map_err(|_| error));
        let regex = regex.map_err(|error| format!("Regex failure: {}", error.description()))?;
        let mut names = vec![None; regex.captures_len()];
        regex.foreach_name(|name, groups| {
            groups.iter().for_each(|group| names[*group as usize - 1] = Some(name.to_owned().into()));
            true
        });
        Ok(Self {
            pattern: pattern.into(),
            flags: flags.into(),
            regex,
            names,
            tests: Cell::new(0),
            plain: OnceCell::new(),
        })
    }

    #[inline]
    pub fn test<'a>(&self, text: &str) -> Result<'a, bool> {
        if self.tests.get() < TESTS_BEFORE_AUTOMATON {
            self.tests.set(self.tests.get() + 1);
            return self.find(text, 0, None);
        }
        let plain = self.plain.get_or_init(|| PlainPattern::new(&self.pattern, &self.flags));
        plain.as_ref().and_then(|plain| plain.is_match(text)).map_or_else(|| self.find(text, 0, None), Ok)
    }

    pub(super) fn find<'a>(&self, text: &str, from: usize, groups: Option<&mut Region>) -> Result<'a, bool> {
        let (options, limits) = (SearchOptions::SEARCH_OPTION_NONE, MatchParam::default());
        match self.regex.search_with_param(text, from, text.len(), options, groups, limits) {
            Ok(found) => Ok(found.is_some()),
            Err(error) => fail(format_args!("Regex failure: {}", error.description())),
        }
    }

    /// Calls `each` with the first match, or with all of them under the flag `g` or if `wants_all`.
    pub fn for_each_match<'a>(
        &self,
        text: &Text<'a>,
        wants_all: bool,
        mut each: impl FnMut(&Match<'_, 'a>) -> Result<'a, ()>,
    ) -> Result<'a, ()> {
        let (mut groups, mut from) = (Region::new(), 0);
        while from <= text.len() && self.find(text, from, Some(&mut groups))? {
            each(&Match { text, search: self, groups: &groups })?;
            if !wants_all && !self.flags.contains('g') {
                break;
            }
            // After an empty match jq moves on by a byte and not by a character, so it may match within one.
            let (start, end) = groups.pos(0).unwrap_or_default();
            from = (end + usize::from(start == end)).max(from + 1);
        }
        Ok(())
    }
}

pub(crate) struct Match<'m, 'a> {
    text: &'m Text<'a>,
    search: &'m Search,
    groups: &'m Region,
}

impl<'a> Match<'_, 'a> {
    /// The bytes of the whole match.
    pub fn range(&self) -> Range<usize> {
        self.between_characters(self.groups.pos(0).unwrap_or_default())
    }

    /// The bytes from `start` up to the match.
    pub fn gap_from(&self, start: usize) -> Range<usize> {
        start..self.range().start.max(start)
    }

    fn between_characters(&self, (start, end): (usize, usize)) -> Range<usize> {
        self.text.ceil_char_boundary(start.min(end))..self.text.ceil_char_boundary(end)
    }

    pub(super) fn has_groups(&self) -> bool {
        !self.search.names.is_empty()
    }

    /// Each group's name and bytes. In an empty match jq takes every group for empty, even one that looks ahead.
    pub(super) fn groups(&self) -> impl Iterator<Item = (&Option<Text<'a>>, Option<Range<usize>>)> {
        self.search.names.iter().enumerate().map(|(index, name)| {
            let range = self.groups.pos(index + 1).map(|group| self.between_characters(group));
            (name, range.map(|range| if self.range().is_empty() { self.range() } else { range }))
        })
    }

    pub(super) fn string(&self, range: Option<Range<usize>>) -> Value<'a> {
        range.map_or(Value::Null, |range| self.text.part(range).into())
    }

    /// The named groups, as `capture` gives them.
    pub fn named(&self) -> Result<'a> {
        let mut object = Object::with_capacity(self.search.regex.capture_names_len());
        for (name, range) in self.groups() {
            name.clone().map_or(Ok(()), |name| object.insert(name, self.string(range)))?;
        }
        Ok(object.into())
    }

    /// As `match` gives it. `offset` counts the characters before a byte.
    pub(super) fn described(&self, offset: &mut impl FnMut(usize) -> usize) -> Result<'a> {
        let mut members = |range: Option<Range<usize>>| {
            let offset = range.as_ref().map_or(-1, |range| offset(range.start) as i64);
            let length = range.clone().map_or(0, |range| self.text[range].chars().count());
            ([("offset", offset.into()), ("length", length.into()), ("string", self.string(range))], length == 0)
        };
        let mut captures = Array::new();
        for (name, range) in self.groups() {
            let ([offset, length, string], is_empty) = members(range);
            let name = ("name", name.clone().map_or(Value::Null, Value::from));
            // jq's keys come in another order for a group that holds nothing.
            let in_order = if is_empty { [offset, string, length, name] } else { [offset, length, string, name] };
            captures.push(Value::object(in_order))?;
        }
        let ([offset, length, string], _) = members(Some(self.range()));
        Ok(Value::object([offset, length, string, ("captures", captures.into())]))
    }
}
