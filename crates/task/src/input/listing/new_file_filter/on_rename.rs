//! What a run does with the files that were mapped under another name.

use std::collections::HashSet;

use mapjob_commit::{Openings, StoredFile, Stores};
use mapjob_model::spec::{OnChange, OnRename};
use mapjob_model::{Error, Reason, Result, clip_start};

use super::renamed::{Pair, Search};
use super::{Candidate, NewFileFilter, NewFiles, State, sort_by_url};
use crate::input::listing::matched::File;

impl NewFileFilter {
    /// Finds the files that were mapped under another name, and does as `onRename` says.
    pub(super) async fn find_renamed(&self, stores: &Stores, news: &mut NewFiles) -> Result<()> {
        let on_rename = match self.rules.incremental.on_rename {
            Some(stated) => stated,
            // Each name has an output of its own, so nothing is there twice.
            None if self.spec.output_names().is_some() => OnRename::Map,
            None => OnRename::Fail,
        };
        let Some(openings) = Openings::of(&self.spec)?.filter(|_| on_rename != OnRename::Map) else { return Ok(()) };
        let replaces_changed = self.rules.incremental.on_change == OnChange::Replace;
        let done = &self.rules.done;
        let mut search = Search { done, stores, openings, replaces_changed, paired: HashSet::new() };
        if done.history.has_commits {
            self.sift_by_version(&mut search, on_rename, news).await?;
        }
        if news.renamed.is_none() {
            news.keep_first(self.rules.most_files());
            self.sift_by_first_records(&mut search, on_rename, news).await?;
        }
        Ok(())
    }

    async fn sift_by_version(&self, search: &mut Search<'_>, on_rename: OnRename, news: &mut NewFiles) -> Result<()> {
        let mut empty_versions = HashSet::new();
        let pairs = search.by_version(news.unmapped()).await?;
        for Pair { place, url: earlier, .. } in pairs {
            let Candidate { file, state, .. } = &mut news.taken[place];
            if on_rename == OnRename::Ignore {
                news.counts.done += u64::from(*state == State::New);
                *state = State::Done;
            } else if empty_versions.insert(file.etag().to_owned()) {
                // Files with no records are often equal, and mapping one again adds nothing.
                let stored = StoredFile::at(search.stores, file.name(), file.size, file.etag()).await?;
                if search.openings.read(stored).await?.is_some() {
                    news.renamed = Some(refusal(file.name(), &earlier));
                    break;
                }
            }
        }
        news.taken.retain(|candidate| candidate.state != State::Done);
        Ok(())
    }

    /// A file of another size has both changed and been renamed, so `onChange` has a say too.
    async fn sift_by_first_records(
        &self,
        search: &mut Search<'_>,
        on_rename: OnRename,
        news: &mut NewFiles,
    ) -> Result<()> {
        let (pairs, starts) = search.by_first_records(news.unmapped()).await?;
        news.increment.first_records = starts.into();
        let on_change = self.rules.incremental.on_change;
        for Pair { place, url: earlier, mapped } in pairs {
            let Candidate { file, state, .. } = &mut news.taken[place];
            let url = file.name();
            let has_changed = file.size != mapped.size;
            if has_changed && on_change == OnChange::Replace && !self.rules.writes_files {
                // Its rows update those that it had.
                continue;
            }
            if on_rename == OnRename::Fail || has_changed && on_change != OnChange::Ignore {
                let refuse = if has_changed { refusal_of_changed } else { refusal };
                news.renamed = Some(refuse(url, &earlier));
                break;
            }
            if has_changed {
                news.ignored.get_or_insert_with(|| url.into());
            }
            if std::mem::replace(state, State::Done) == State::New {
                news.counts.changed += u64::from(has_changed);
                news.counts.done += u64::from(!has_changed);
                news.increment.pass_over(url.into(), mapped.size, file.etag().into(), mapped.author);
            }
        }
        news.taken.retain(|candidate| candidate.state != State::Done);
        Ok(())
    }
}

impl NewFiles {
    /// The files that have bytes and of which no part is committed, with their places, in the order of their URLs.
    fn unmapped(&mut self) -> Vec<(usize, &File)> {
        sort_by_url(&mut self.taken);
        let is_unmapped = |candidate: &Candidate| candidate.state != State::Partial && candidate.file.size > 0;
        let unmapped = self.taken.iter().enumerate().filter(|(_, candidate)| is_unmapped(candidate));
        unmapped.map(|(place, candidate)| (place, &candidate.file)).collect()
    }
}

fn refusal(url: &str, earlier: &str) -> Error {
    let message = format!(
        "{} seems to be {} under a new name, and an earlier run has read that. To pass over such files, set \
         `incremental.onRename: Ignore` or add them to input.files.exclude; if they are other files that happen to be \
         equal, set `incremental.onRename: Map`",
        clip_start(url, 300),
        clip_start(earlier, 300)
    );
    Error::new(Reason::InputChanged, message)
}

fn refusal_of_changed(url: &str, earlier: &str) -> Error {
    let message = format!(
        "{} starts with the records that an earlier run read from {}, so it seems to be that file, changed and under a \
         new name. To make the output anew from the files that are there now, start over with `output.ifExists: Replace` \
         and `onMissingInput: Ignore`; to go on without what it has gained, exclude it, or set both incremental.onRename \
         and onChange to Ignore; if it is another file, set `incremental.onRename: Map`. Exclude files that are still \
         being written",
        clip_start(url, 200),
        clip_start(earlier, 200)
    );
    Error::new(Reason::InputChanged, message)
}
