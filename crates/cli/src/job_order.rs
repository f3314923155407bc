//! The order of the jobs in one file.

use std::path::{Component, Path, PathBuf};

use mapjob_commit::filter::Pattern;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result};

pub struct Member<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// `None` for a CronMapJob, which neither waits nor is waited for.
    pub spec: Option<&'a MapJobSpec>,
}

/// A member and those that must succeed before it, by their places in the file.
pub struct Step {
    pub member: usize,
    pub after: Vec<usize>,
}

/// The file's order, as far as `after` allows. A job also comes after each earlier one whose output it may read.
pub fn order(members: &[Member]) -> Result<Vec<Step>> {
    let mut steps: Vec<Step> = Vec::new();
    let mut left: Vec<_> = (0..members.len()).collect();
    while !left.is_empty() {
        let is_free = |own: &usize| !left.iter().any(|other| members[*own].names(&members[*other]));
        let Some(place) = left.iter().position(is_free) else {
            let names = left.iter().map(|own| members[*own].name).collect::<Vec<_>>().join(", ");
            let message = format!("`after` leads in a circle, so these jobs could never start: {names}");
            return Err(Error::new(Reason::InvalidSpec, message));
        };
        let member = left.remove(place);
        let own = &members[member];
        let earlier = steps.iter().map(|step| step.member);
        let after = earlier.filter(|other| own.names(&members[*other]) || own.may_read(&members[*other])).collect();
        steps.push(Step { member, after });
    }
    Ok(steps)
}

impl Member<'_> {
    fn specs_with(&self, other: &Self) -> Option<(&MapJobSpec, &MapJobSpec)> {
        self.spec.zip(other.spec).filter(|_| self.namespace == other.namespace)
    }

    fn names(&self, other: &Self) -> bool {
        self.specs_with(other).is_some_and(|(own, _)| own.after.iter().any(|name| name == other.name))
    }

    fn may_read(&self, other: &Self) -> bool {
        let Some((MapJobSpec { input, .. }, writer)) = self.specs_with(other) else { return false };
        let input = input.contract();
        let output = writer.output.contract();
        let mut folders = output.folder.into_iter().chain(writer.bad_records.path.as_deref());
        let reads_folder = folders.any(|folder| input.paths.iter().any(|path| may_reach(path, folder)));
        // Any name may be a view of the table, and two Secrets may be two users of one database.
        let reads_table = input.table.zip(output.table).is_some_and(|(read, written)| {
            let shares_secret = read.secret_name.is_some() && read.secret_name == written.secret_name;
            shares_secret || read.url.as_ref().zip(written.url.as_ref()).is_none_or(|(one, other)| one == other)
        });
        reads_folder || reads_table
    }
}

/// Whether the `path` of an input, which may be a glob, could match a file in `folder`.
fn may_reach(path: &str, folder: &str) -> bool {
    let path = plain(path);
    let folder = plain(folder);
    let reaches = |pattern: Pattern| pattern.reaches_into(&folder.to_string_lossy());
    path.starts_with(&folder)
        || folder.starts_with(&path)
        || Pattern::new(&path.to_string_lossy(), "").is_ok_and(reaches)
}

fn plain(path: &str) -> PathBuf {
    Path::new(path).components().filter(|part| *part != Component::CurDir).collect()
}
