//! The order of the jobs in one file.

use std::path::Path;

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

/// The file's order, as far as `after` allows. A job also comes after each earlier one whose output it reads.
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
        let after = earlier.filter(|other| own.names(&members[*other]) || own.reads(&members[*other])).collect();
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

    fn reads(&self, other: &Self) -> bool {
        let Some((MapJobSpec { input, .. }, MapJobSpec { output, .. })) = self.specs_with(other) else { return false };
        let reads_folder = input.files.as_ref().zip(output.files.as_ref()).is_some_and(|(read, written)| {
            let folder = plain(&written.path);
            let overlaps = |path: &String| plain(path).starts_with(folder) || folder.starts_with(plain(path));
            read.endpoint == written.endpoint && read.paths.iter().any(overlaps)
        });
        let reads_table = input.database.as_ref().zip(output.database.as_ref()).is_some_and(|(read, written)| {
            (&read.url, &read.secret_name) == (&written.url, &written.secret_name)
                && read.table.as_ref() == Some(&written.table)
        });
        reads_folder || reads_table
    }
}

fn plain(path: &str) -> &Path {
    Path::new(path.trim_start_matches("./"))
}
