//! The names of what a job writes.

use mapjob_formats::hive;
use mapjob_model::{Error, Reason, Result, SplitSet};

use crate::ledger::FolderLedger;

pub const SUCCESS: &str = "_SUCCESS";
pub const PART: &str = "part-";
const BAD_RECORDS: &str = "bad-";

/// What stands for a split in a name. All numbers of a job have one width, and the suffix follows them, so that names
/// sort in input order.
pub fn split_number(split: u32, total: u32, suffix: &str) -> String {
    let width = total.saturating_sub(1).to_string().len().max(5);
    format!("{split:0width$}{suffix}")
}

const RUN_WIDTH: usize = 8;

/// What stands before the split's number in the names of an incremental run.
pub fn run_number(run: u64) -> String {
    format!("{run:0RUN_WIDTH$}-")
}

/// The first number for an incremental run whose names sort after those of a plain run of `total` splits.
pub fn first_run_after(total: u32) -> u64 {
    let width = split_number(0, total, "").len();
    u64::from(total.saturating_sub(1)) * 10_u64.pow((RUN_WIDTH - width) as u32) + 1
}

/// A suffix that only the owner since this epoch uses.
pub fn owners_suffix(since: u64) -> String {
    format!("_{since}")
}

pub fn part_name(number: &str, extension: &str) -> String {
    format!("{PART}{number}{extension}")
}

/// The name of one of a split's files. `piece` counts from 1 under `maxFileSize`.
pub fn dataset_name(folder: &str, number: &str, piece: Option<u32>, extension: &str) -> String {
    let piece = piece.map(|piece| format!("-{piece:03}")).unwrap_or_default();
    format!("{folder}{PART}{number}{piece}{extension}")
}

/// What follows the folders of these columns in a key, if it has them.
pub fn below_partitions<'a>(key: &'a str, partition_by: &[String]) -> Option<&'a str> {
    partition_by.iter().try_fold(key, |rest, column| {
        let (folder, rest) = rest.split_once('/')?;
        hive::parse_folder(folder).filter(|(name, _)| name == column).map(|_| rest)
    })
}

/// Whether a run of `total` splits could have written a part of this name.
pub fn is_part_name(key: &str, total: u32) -> bool {
    let Some(rest) = key.strip_prefix(PART).filter(|rest| !rest.contains('/')) else { return false };
    let number = rest.split_once('.').map_or(rest, |(number, _)| number);
    let is_piece = |piece: &str| piece.len() == 3 && piece.parse::<u16>().is_ok();
    let number = number.split_once('-').filter(|(_, piece)| is_piece(piece)).map_or(number, |(number, _)| number);
    let (digits, epoch) = number.split_once('_').unwrap_or((number, "1"));
    let is_planned = |split| split < total && split_number(split, total, "") == digits;
    digits.parse().is_ok_and(is_planned) && epoch.parse::<u64>().is_ok()
}

/// Whether an incremental run could have written a part of this name.
pub fn is_incremental_part_name(key: &str) -> bool {
    !key.contains('/') && run_of_part(key).is_some()
}

/// The incremental run that would give a part this name, in whatever folder.
pub fn run_of_part(key: &str) -> Option<u64> {
    let (run, rest) = key.rsplit('/').next()?.strip_prefix(PART)?.split_once('-')?;
    let is_part_of = |total| is_part_name(&format!("{PART}{rest}"), total);
    run.parse().ok().filter(|_| run.len() == RUN_WIDTH && [100_000, SplitSet::MAX_SPLITS].into_iter().any(is_part_of))
}

/// Whether the file's name starts as those of parts do, in whatever folder.
pub fn is_named_as_part(key: &str) -> bool {
    key.rsplit('/').next().is_some_and(|name| name.starts_with(PART))
}

/// Several jobs may keep their bad records in one folder, so the names tell the run.
pub fn bad_records_prefix(run: &str) -> String {
    format!("{BAD_RECORDS}{}-", &crate::digest::short(run)[..8])
}

pub fn bad_records_name(run: &str, number: &str) -> String {
    format!("{}{number}.jsonl", bad_records_prefix(run))
}

pub fn is_bad_records_name(key: &str) -> bool {
    key.starts_with(BAD_RECORDS) && key.ends_with(".jsonl")
}

/// `a/b/c`, `a/b` and `a` for `a/b/c`.
pub fn with_its_folders(key: &str) -> impl Iterator<Item = &str> {
    std::iter::once(key).chain(key.rmatch_indices('/').map(|(slash, _)| &key[..slash]))
}

/// Refuses a name that comes twice. Only a folder that a command makes can bring that about after planning.
pub fn check_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    let Some(name) = names.into_iter().find(|name| !seen.insert(*name)) else { return Ok(()) };
    let message = format!(
        "two inputs were both written to {name:?}, since one's folder holds the other's output; put {{name}} in \
         output.files.name, and start over with `ifExists: Replace`"
    );
    Err(Error::new(Reason::OutputExists, message))
}

/// `output.files.name`.
pub struct NameTemplate(String);

impl NameTemplate {
    pub fn unchanged() -> Self {
        Self("{dir}/{name}".into())
    }

    pub fn new(template: Option<&str>) -> Result<Self> {
        let template = template.map_or_else(Self::unchanged, |text| Self(text.into()));
        template.fill("").map(|_| template)
    }

    /// The output's name for an input's path below the input folder.
    pub fn apply(&self, input: &str) -> String {
        self.fill(input).expect("the template was filled once when it was made")
    }

    fn fill(&self, input: &str) -> Result<String> {
        let (dir, name) = input.rsplit_once('/').unwrap_or(("", input));
        let (stem, ext) = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or((name, ""));
        let mut filled = String::new();
        let mut rest = self.0.as_str();
        while let Some((text, after)) = rest.split_once('{') {
            let (field, after) = after.split_once('}').unwrap_or(("", ""));
            filled.push_str(text);
            match field {
                "dir" => filled.push_str(dir),
                "name" => filled.push_str(name),
                "stem" => filled.push_str(stem),
                "ext" if ext.is_empty() => filled.truncate(filled.strip_suffix('.').unwrap_or(&filled).len()),
                "ext" => filled.push_str(ext),
                _ => {
                    let message =
                        format!("output.files.name: {{{field}}} is not one of {{dir}}, {{name}}, {{stem}} and {{ext}}");
                    return Err(Error::new(Reason::InvalidSpec, message));
                }
            }
            rest = after;
        }
        filled.push_str(rest);
        Ok(filled.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/"))
    }

    pub fn check(name: &str) -> Result<()> {
        if name.is_empty()
            || name == SUCCESS
            || format!("{name}/").starts_with(FolderLedger::ROOT)
            || name.split('/').any(|part| part == "..")
        {
            let message = format!(
                "its output would be named {name:?}, which is outside the output or reserved; change output.files.name"
            );
            return Err(Error::new(Reason::InvalidSpec, message));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn part_names_have_one_width_at_any_count() {
        assert_eq!(part_name(&split_number(7, 100_000, ""), ".gz"), "part-00007.gz");
        assert_eq!(part_name(&split_number(7, 100_001, &owners_suffix(3)), ""), "part-000007_3");
    }

    #[test]
    fn only_a_name_that_the_run_could_write_is_one_of_its_parts() {
        for own in ["part-00000", "part-00007.csv.gz", "part-00007_12.parquet", "part-00007_2-001.csv"] {
            assert!(is_part_name(own, 8), "{own}");
        }
        for foreign in
            ["part-00008", "part-7", "part-00000-c000.parquet", "part-00000_x", "part-00000.d/a", "part-time"]
        {
            assert!(!is_part_name(foreign, 8), "{foreign}");
        }
    }

    #[test]
    fn incremental_parts_sort_after_those_of_the_run_that_they_continue() {
        for total in [0, 1, 8, 100_000, 100_001] {
            let plain = part_name(&split_number(total.max(1) - 1, total, ""), ".csv");
            let next = part_name(&(run_number(first_run_after(total)) + &split_number(0, 1, "")), ".csv");
            assert!(plain < next && is_incremental_part_name(&next) && !is_incremental_part_name(&plain), "{next}");
        }
    }

    #[test]
    fn a_template_fills_in_each_part_of_the_input_name_once() {
        let apply = |template, input| NameTemplate::new(template).unwrap().apply(input);
        assert_eq!(apply(None, "a/b/c.wav"), "a/b/c.wav");
        assert_eq!(apply(Some("{dir}/{stem}.opus"), "c.tar.gz"), "c.tar.opus");
        assert_eq!(apply(Some("{dir}/{stem}-small.{ext}"), "{name}/README"), "{name}/README-small");
        assert!(NameTemplate::new(Some("{base}")).is_err());
        assert!(NameTemplate::check(&apply(Some("../{name}"), "x")).is_err());
    }
}
