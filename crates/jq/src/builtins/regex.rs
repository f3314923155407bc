//! The built-in functions that take a regular expression.

use std::rc::Rc;

use super::context::Context;
use super::native::Native::{General, Test};
use super::native::Table;
use super::search::{Match, Search};
use crate::stop::{Result, fail, fail_on};
use crate::value::{Array, Text, Value};

pub(super) const TABLE: Table = &[
    ("test", Test(|text, regex, context| with_pair(regex, |p, f| test(context.search(text, p, f)?)))),
    ("test", General(2, |text, [pattern, flags, _], context| test(context.search(&text, pattern, flags)?))),
    (
        "_matches",
        General(1, |text, [regex, ..], context| with_pair(regex, |p, f| matches(context.search(&text, p, f)?))),
    ),
    ("_matches", General(2, |text, [pattern, flags, _], context| matches(context.search(&text, pattern, flags)?))),
    (
        "_captures",
        General(1, |text, [regex, ..], context| with_pair(regex, |p, f| named(context.search(&text, p, f)?))),
    ),
    ("_captures", General(2, |text, [pattern, flags, _], context| named(context.search(&text, pattern, flags)?))),
    ("_scan", General(2, |text, [pattern, flags, _], context| scan(context.search(&text, pattern, flags)?))),
    ("_split", General(2, |text, [pattern, flags, _], context| split(context.search(&text, pattern, flags)?))),
];

/// A text, and what to look for in it.
type Subject<'v, 'a> = (&'v Text<'a>, Rc<Search>);

impl<'a> Context<'a> {
    pub fn search<'v>(
        &self,
        text: &'v Value<'a>,
        pattern: &Value<'a>,
        flags: &Value<'a>,
    ) -> Result<'a, Subject<'v, 'a>> {
        let Value::String(text) = text else { return fail_on(text, "cannot be matched, as it is not a string") };
        let Some(pattern) = pattern.as_str() else { return fail_on(pattern, "is not a string") };
        let Some(flags) = flags.as_str().or(flags.is_null().then_some("")) else {
            return fail_on(flags, "is not a string");
        };
        Ok((text, self.globals.searches.get(pattern, flags).or_else(fail)?))
    }
}

/// A single argument is a pattern, or an array of a pattern and its flags.
fn with_pair<'a>(regex: &Value<'a>, run: impl FnOnce(&Value<'a>, &Value<'a>) -> Result<'a>) -> Result<'a> {
    match (regex, regex.as_slice()) {
        (pattern @ Value::String(_), _) | (_, Some([pattern])) => run(pattern, &Value::Null),
        (_, Some([pattern, flags, ..])) => run(pattern, flags),
        _ => fail(format_args!("{} not a string or array", regex.type_name())),
    }
}

fn test<'a>((text, search): Subject<'_, 'a>) -> Result<'a> {
    search.test(text).map(Value::from)
}

fn collect<'a>(
    (text, search): Subject<'_, 'a>,
    wants_all: bool,
    mut item: impl FnMut(&Match<'_, 'a>) -> Result<'a>,
) -> Result<'a, Array<'a>> {
    let mut items = Array::new();
    search.for_each_match(text, wants_all, |found| Ok(items.push(item(found)?)?)).map(|()| items)
}

fn matches<'a>(subject: Subject<'_, 'a>) -> Result<'a> {
    // Counting from the byte that was last asked for keeps many matches in a long text linear.
    let (text, mut byte, mut characters) = (subject.0, 0, 0);
    let mut offset = |next: usize| {
        let between = text[next.min(byte)..next.max(byte)].chars().count();
        (byte, characters) = (next, if next < byte { characters - between } else { characters + between });
        characters
    };
    collect(subject, false, |found| found.described(&mut offset)).map(Value::from)
}

fn named<'a>(subject: Subject<'_, 'a>) -> Result<'a> {
    collect(subject, false, |found| found.named()).map(Value::from)
}

fn scan<'a>(subject: Subject<'_, 'a>) -> Result<'a> {
    let item = |found: &Match<'_, 'a>| match found.has_groups() {
        false => Ok(found.string(Some(found.range()))),
        true => Ok(Array::collect(found.groups().map(|(_, range)| found.string(range)))?.into()),
    };
    collect(subject, true, item).map(Value::from)
}

fn split<'a>(subject: Subject<'_, 'a>) -> Result<'a> {
    let (text, mut end) = (subject.0, 0);
    let gap =
        |found: &Match<'_, 'a>| Ok(text.part(found.gap_from(std::mem::replace(&mut end, found.range().end))).into());
    let mut gaps = collect(subject, true, gap)?;
    gaps.push(text.part(end..text.len()).into())?;
    Ok(gaps.into())
}
