//! The built-in `replace`.

use mapjob_mapper::internal::{BlockMapper, map_blocks};
use mapjob_mapper::{Input, MapRunner, Origin, Output, Records, TaskContext};
use mapjob_model::{Error, Reason, Result, clip_end, spec};
use regex::bytes::{CaptureLocations, Regex};

use super::built::{Built, Traits};
use super::pattern::Pattern;
use super::places::each_record;

#[derive(Clone)]
struct Replace {
    pattern: Pattern,
    with: Vec<Part>,
    /// Reused for every match. `None` if `with` names no group, which spares the slower search for them.
    groups: Option<CaptureLocations>,
}

#[derive(Clone)]
enum Part {
    Text(String),
    Group(usize),
}

pub(super) fn build(settings: &spec::Replace) -> Result<Built> {
    let pattern = Pattern::new("mapper.replace.pattern", &settings.pattern)?;
    let with = parse_template(&settings.with, &pattern.record)?;
    let names_groups = with.iter().any(|part| matches!(part, Part::Group(1..)));
    let runner = Replace { groups: names_groups.then(|| pattern.record.capture_locations()), pattern, with };
    Ok(Built { gives: None, traits: Traits { is_quick: true, ..Traits::default() }, ..Built::printing(runner) })
}

impl Replace {
    fn rewrite(&mut self, record: &[u8], line: &mut Vec<u8>) {
        let mut copied = 0;
        for found in self.pattern.record.find_iter(record) {
            let is_inside_character = record.get(found.start()).is_some_and(|byte| byte & 0xC0 == 0x80);
            if found.is_empty() && is_inside_character {
                continue;
            }
            line.extend_from_slice(&record[copied..found.start()]);
            copied = found.end();
            if let Some(groups) = &mut self.groups {
                self.pattern.record.captures_read_at(groups, record, found.start());
            }
            for part in &self.with {
                line.extend_from_slice(match part {
                    Part::Text(text) => text.as_bytes(),
                    Part::Group(0) => found.as_bytes(),
                    Part::Group(index) => {
                        let (start, end) = self.groups.as_ref().and_then(|groups| groups.get(*index)).unwrap_or((0, 0));
                        &record[start..end]
                    }
                });
            }
        }
        line.extend_from_slice(&record[copied..]);
    }
}

/// Reads `$1`, `${1}`, `$name`, `${name}` and `$$` as the regex crate does, but refuses a group that the pattern
/// lacks, which that crate would replace with nothing.
fn parse_template(template: &str, pattern: &Regex) -> Result<Vec<Part>> {
    let reference = regex::Regex::new(r"\$(?:\$|\{([^}]*)\}|([0-9A-Za-z_]+))").expect("a valid pattern");
    let mut parts = Vec::new();
    let mut copied = 0;
    for found in reference.captures_iter(template) {
        let whole = found.get_match();
        parts.push(Part::Text(template[copied..whole.start()].into()));
        copied = whole.end();
        let Some(name) = found.get(1).or(found.get(2)).map(|name| name.as_str()) else {
            parts.push(Part::Text("$".into()));
            continue;
        };
        let numbered = name.parse().ok().filter(|index| *index < pattern.captures_len());
        let index = numbered.or_else(|| pattern.capture_names().position(|known| known == Some(name)));
        parts.push(Part::Group(index.ok_or_else(|| {
            let message = format!(
                "mapper.replace.with names the group {}, which the pattern lacks; write ${{1}}x for group 1 and \
                 then x, and $$ for a dollar sign",
                clip_end(whole.as_str(), 100)
            );
            Error::new(Reason::InvalidSpec, message)
        })?));
    }
    parts.push(Part::Text(template[copied..].into()));
    Ok(parts)
}

impl MapRunner for Replace {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        map_blocks(task, input, output, || Ok(self.clone()))
    }
}

impl BlockMapper for Replace {
    fn map_block(&mut self, origin: &Origin, records: Records<'_>, output: &mut Output<'_>) -> Result<()> {
        if records.terminator != b"\n" || output.wants_places() {
            let rewrite = |record: &[u8], output: &mut Output<'_>| output.emit_with(|line| self.rewrite(record, line));
            return each_record(origin, records, output, rewrite);
        }
        let mut from = 0;
        while let Some(found) = self.pattern.next_line(records.bytes, from) {
            output.emit_lines(&records.bytes[from..found.start])?;
            from = found.end + 1;
            output.emit_with(|line| self.rewrite(&records.bytes[found], line))?;
        }
        output.emit_lines(&records.bytes[from..])
    }
}
