//! Which names a job wants: its globs, its `exclude`, and Hadoop's rule for hidden names.

use globset::{GlobBuilder, GlobMatcher};
use mapjob_model::spec::FileInput;
use mapjob_model::{Error, Reason, Result, clip_start};

use crate::output::with_its_folders;

pub const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// `*` and `?` stay within a folder, and `**` crosses folders.
pub fn glob(pattern: &str, field: &str) -> Result<GlobMatcher> {
    match GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(Error::new(Reason::InvalidSpec, format!("{field}: {error}"))),
    }
}

pub struct Filter {
    exclude: Vec<GlobMatcher>,
    /// The URLs of folders that are no part of the input, even if they lie below it.
    own_outputs: Vec<String>,
}

impl Filter {
    pub fn new(exclude: &[String], own_outputs: Vec<String>) -> Result<Self> {
        let exclude = exclude.iter().map(|pattern| glob(pattern.trim_end_matches('/'), "input.files.exclude"));
        Ok(Self { exclude: exclude.collect::<Result<_>>()?, own_outputs })
    }

    /// Whether a pattern matches a tail of the file's path, or of a folder between `folder_url` and the file.
    pub fn excludes(&self, folder_url: &str, name: &str) -> bool {
        if self.exclude.is_empty() && self.own_outputs.iter().all(|output| !output.starts_with(folder_url)) {
            return false;
        }
        let url = format!("{folder_url}{name}");
        let matches = |path: &str| tails(path).any(|tail| self.exclude.iter().any(|pattern| pattern.is_match(tail)));
        self.own_outputs.iter().any(|output| output.len() > folder_url.len() && url.starts_with(output))
            || with_its_folders(name).any(|part| matches(&url[..folder_url.len() + part.len()]))
    }

    /// Whether a pattern spells out the folder `name` and excludes all of it. A pattern such as `_*` does not.
    pub fn excludes_by_name(&self, parent_url: &str, name: &str) -> bool {
        let folder = format!("{parent_url}{name}");
        let any_file = format!("{folder}/any");
        let mut naming =
            self.exclude.iter().filter(|pattern| pattern.glob().glob().split('/').any(|part| part == name));
        naming.any(|pattern| tails(&folder).chain(tails(&any_file)).any(|tail| pattern.is_match(tail)))
    }
}

/// `a/b/c`, `b/c` and `c` for `a/b/c`.
fn tails(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]))
}

/// The parts of a name that make it hidden. As in Spark, a partition's folder such as `_day=1/` is not one.
pub fn hidden_parts(name: &str) -> impl Iterator<Item = &str> {
    let is_partition = |part: &str| part.starts_with('_') && part.ends_with('/') && part.contains('=');
    let hidden = name.split_inclusive('/').filter(move |part| part.starts_with(['_', '.']) && !is_partition(part));
    hidden.map(|part| part.trim_end_matches('/'))
}

/// Whether a hidden name is one that programs leave beside data. Any other may be data itself, as `_2026.csv` is.
pub fn is_bookkeeping(hidden_part: &str) -> bool {
    const STARTS: [&str; 14] = [
        "_SUCCESS",
        "_mapjob",
        "_temporary",
        "_logs",
        "_metadata",
        "_common_metadata",
        "_spark_metadata",
        "_delta_log",
        "_committed",
        "_started",
        "_$folder$",
        "._",
        "__MACOSX",
        ".hoodie",
    ];
    STARTS.iter().any(|start| hidden_part.starts_with(start))
        || hidden_part.ends_with(".crc")
        || hidden_part.strip_prefix('.').is_some_and(|name| !name.contains('.'))
}

/// The error for a file that [`Pattern::misses_by_case`].
pub fn missed_by_case(url: &str, field: &str) -> Error {
    let message = format!(
        "{field} misses {} only by the letter case of its extension; to read it, write as in *.{{csv,CSV}}, or else add it \
         to `exclude`",
        clip_start(url, 600)
    );
    Error::new(Reason::InvalidSpec, message)
}

/// Which members of its archives a job asks for.
pub struct MemberFilter {
    pub patterns: Vec<Pattern>,
    pub filter: Filter,
}

impl MemberFilter {
    pub fn of(input: &FileInput) -> Result<Self> {
        let patterns = input.members.iter().map(|text| Pattern::new(text, "input.files.members"));
        Ok(Self { patterns: patterns.collect::<Result<_>>()?, filter: Filter::new(&input.exclude, Vec::new())? })
    }

    pub(crate) fn has(&self, archive: &str, path: &str) -> bool {
        let matching: Vec<_> = self.patterns.iter().filter(|pattern| pattern.matches(path)).collect();
        (self.patterns.is_empty() || !matching.is_empty())
            && hidden_parts(path).all(|part| matching.iter().any(|pattern| pattern.asks_for(part)))
            && !self.filter.excludes(&format!("{archive}!/"), path)
    }
}

pub struct Pattern {
    text: String,
    matcher: GlobMatcher,
    /// The pattern's own parts that start with `_` or `.`: a hidden name is read if one of them asks for it.
    hidden: Vec<GlobMatcher>,
}

impl Pattern {
    pub fn new(text: &str, field: &str) -> Result<Self> {
        let text = text.trim_end_matches('/');
        let hidden = hidden_parts(text).filter_map(|part| glob(part, "").ok()).collect();
        Ok(Self { text: text.into(), matcher: glob(text, field)?, hidden })
    }

    /// What every name that matches starts with.
    pub fn start(&self) -> &str {
        self.text.split(|c| WILDCARDS.contains(&c) || c == '\\').next().unwrap_or_default()
    }

    pub fn spells_out(&self, name: &str) -> bool {
        self.text.split('/').any(|part| part == name)
    }

    pub fn asks_for(&self, hidden_part: &str) -> bool {
        self.hidden.iter().any(|own| own.is_match(hidden_part))
    }

    /// As in Hadoop, a folder that matches stands for all below it.
    pub fn matches(&self, name: &str) -> bool {
        with_its_folders(name).any(|part| self.matcher.is_match(part))
    }

    /// Whether a name that does not match would, with its extension in lower case.
    pub fn misses_by_case(&self, name: &str) -> bool {
        let file_start = name.rfind('/').map_or(0, |slash| slash + 1);
        let Some(dot) = name[file_start..].find('.') else { return false };
        let (stem, extension) = name.split_at(file_start + dot);
        extension.contains(char::is_uppercase) && self.matches(&format!("{stem}{}", extension.to_lowercase()))
    }

    /// Whether a file in `folder` could match. [`Self::may_match_below`] is quicker, and goes only by the depth.
    pub fn reaches_into(&self, folder: &str) -> bool {
        let mut parts = self.text.split('/');
        for name in folder.split_terminator('/') {
            match parts.next().map(|part| glob(part, "").ok().filter(|_| !part.contains("**"))) {
                Some(Some(part)) if part.is_match(name) => {}
                Some(Some(_)) => return false,
                _ => break,
            }
        }
        true
    }

    pub fn may_match_below(&self, folder: &str) -> bool {
        self.text.contains("**")
            || folder.matches('/').count() <= self.text.matches('/').count()
            || self.matches(folder)
    }
}
