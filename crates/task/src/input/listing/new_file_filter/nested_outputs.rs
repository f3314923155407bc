//! Two jobs whose outputs lie below the input of both would map each other's parts without end.

use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result, clip_start};

use crate::input::listing::filter::{Pattern, WILDCARDS, hidden_parts};
use crate::input::listing::folders::folder_url;
use crate::input::listing::markers::Marker;
use crate::input::listing::matched::Matched;

/// Refuses a path that reaches the job's own output folder, and takes files from another job's.
pub fn check(spec: &MapJobSpec, all: &[Matched]) -> Result<()> {
    let Some(output) = spec.output.contract().folder else { return Ok(()) };
    let own = folder_url(output)?;
    for (path, matched) in spec.input.contract().paths.iter().zip(all) {
        let folder = matched.store.url(&matched.folder);
        let is_read = |root: &str| !root.is_empty() && !matched.files_from(root).is_empty();
        let other = matched.markers.seen.iter().find(|(root, marker)| *marker == Marker::MapJobLedger && is_read(root));
        let Some(((other, _), own_root)) = other.zip(own.strip_prefix(&folder)) else { continue };
        if reaches(path, &matched.folder, own_root) {
            let message = format!(
                "{} holds both this job's output and another job's, {}, so each may map the other's parts without end; \
                 add that folder to input.files.exclude, or write to a folder outside the input",
                clip_start(path, 300),
                clip_start(&format!("{folder}{other}"), 300)
            );
            return Err(Error::new(Reason::InvalidSpec, message));
        }
    }
    Ok(())
}

/// Whether `path`, which is listed from the folder `top`, may match parts in the folder `root` below that.
fn reaches(path: &str, top: &str, root: &str) -> bool {
    let is_literal = |part: &&str| !part.contains(WILDCARDS) || top.contains(*part);
    let glob: String = path.split_inclusive('/').skip_while(is_literal).collect();
    let folders = glob.rsplit_once('/').map_or(&*glob, |(folders, _)| folders);
    let is_matched = glob.is_empty()
        || Pattern::new(folders, "").ok().is_none_or(|folders| folders.matches(root.trim_end_matches('/')));
    is_matched && hidden_parts(root).next().is_none()
}
