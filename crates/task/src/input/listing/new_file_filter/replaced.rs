//! When the job that writes an input replaces its parts, their records come again in other files.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use mapjob_commit::{Done, MappedFile};
use mapjob_model::{Error, Reason, Result, clip_start};

use crate::input::listing::filter::Filter;
use crate::input::listing::matched::Matched;
use crate::input::listing::upstream::Upstream;

const AT_ONCE: usize = 16;

/// The URL of the folder whose files are replaced together with the one at `url`.
fn replaced_together<'u>(upstream: &Upstream<'_>, url: &'u str) -> Option<&'u str> {
    let (root, published) = upstream.published(url)?;
    Some(if published.replaced_partitions { &url[..=url.rfind('/')?] } else { root })
}

/// Refuses a run whose output holds the records of parts that have been replaced. `ignored_parts` has a part of each
/// folder in which parts have changed and are passed over. With `ignores`, only a run that would add to them is refused.
pub async fn check(
    done: &Done,
    upstream: &Upstream<'_>,
    filter: &Filter,
    all: &[Matched],
    ignored_parts: &BTreeMap<String, String>,
    ignores: bool,
) -> Result<()> {
    if upstream.is_empty() {
        return Ok(());
    }
    let mut added_to = BTreeSet::new();
    let mut outputs_added_to = BTreeSet::new();
    for url in all.iter().flat_map(|matched| matched.files.iter().map(|file| matched.url(file))) {
        added_to.extend(replaced_together(upstream, &url).map(String::from));
        let output = upstream.published(&url).filter(|(root, published)| published.contains(&url[root.len()..]));
        outputs_added_to.extend(output.map(|(root, _)| root.to_owned()));
    }
    let is_added_to = |url: &str| replaced_together(upstream, url).is_some_and(|folder| added_to.contains(folder));
    if let Some(url) = ignored_parts.values().find(|url| is_added_to(url)) {
        return Err(refusal(upstream, url));
    }
    let folders: BTreeSet<String> = all.iter().map(|matched| matched.store.url(&matched.folder)).collect();
    let is_input = |url: &str| {
        let mut cuts = url.match_indices('/').map(|(slash, _)| url.split_at(slash + 1));
        cuts.any(|(folder, name)| folders.contains(folder) && !filter.excludes(folder, name))
    };
    // A file that is not named as the output's are may be anyone's. It was the output's if no other that was read still is.
    let mut of_another_kind = BTreeMap::new();
    let mut continued = BTreeSet::new();
    let mut pages = done.inputs();
    while let Some(page) = pages.try_next().await? {
        let mut suspects = Vec::new();
        for (url, file) in page {
            let Some((root, published)) = upstream.published(&url) else { continue };
            let name = &url[root.len()..];
            let is_added_to = outputs_added_to.contains(root);
            if published.contains(name) {
                if !continued.contains(root) {
                    continued.insert(root.to_owned());
                }
            } else if published.could_be_own(name) {
                if (is_added_to || !ignores) && is_input(&url) {
                    suspects.push((url, file));
                }
            } else if is_added_to && is_input(&url) {
                of_another_kind.insert(root.to_owned(), (url, file));
            }
        }
        check_are_there(upstream, suspects).await?;
    }
    of_another_kind.retain(|root, _| !continued.contains(root));
    check_are_there(upstream, of_another_kind.into_values().collect()).await
}

/// For files that were read, and that no finished run has on record: they are no output, unfinished output, or replaced.
async fn check_are_there(upstream: &Upstream<'_>, suspects: Vec<(String, MappedFile)>) -> Result<()> {
    let check = |(url, file): (String, MappedFile)| async move {
        let is_held_back = upstream.published(&url).is_some_and(|(_, published)| published.is_to_come(&url));
        match upstream.head(&url).await? {
            Some(now) if !is_held_back || (now.size, &now.etag) == (file.size, &file.etag) => Ok(()),
            _ => Err(refusal(upstream, &url)),
        }
    };
    let checks: Vec<_> = suspects.into_iter().map(check).collect();
    futures::stream::iter(checks).buffered(AT_ONCE).try_collect().await
}

fn refusal(upstream: &Upstream<'_>, url: &str) -> Error {
    let message = format!(
        "an earlier run has read {}, and that was since replaced in the output of {}, whose new parts may hold the same \
         records; start over with `output.ifExists: Replace`",
        clip_start(url, 600),
        upstream.published(url).map_or("another job", |(_, published)| &published.who)
    );
    Error::new(Reason::InputChanged, message)
}
