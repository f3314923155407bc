//! When the job that writes an input replaces its parts, their records come again in other files.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use mapjob_commit::Done;
use mapjob_model::{Error, Reason, Result, clip_start};

use crate::input::listing::filter::Filter;
use crate::input::listing::matched::Matched;
use crate::input::listing::upstream::Upstream;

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
    for url in all.iter().flat_map(|matched| matched.files.iter().map(|file| matched.url(file))) {
        added_to.extend(replaced_together(upstream, &url).map(String::from));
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
    let is_replaced = |url: &str| {
        upstream.published(url).is_some_and(|(root, published)| {
            // The ledger forgets a deleted part of a partition that stays, so that alone proves nothing.
            let is_certain = !ignores && !published.replaced_partitions;
            published.has_replaced(&url[root.len()..]) && (is_certain || is_added_to(url)) && is_input(url)
        })
    };
    let mut pages = done.inputs();
    while let Some(page) = pages.try_next().await? {
        if let Some((url, _)) = page.iter().find(|(url, _)| is_replaced(url)) {
            return Err(refusal(upstream, url));
        }
    }
    Ok(())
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
