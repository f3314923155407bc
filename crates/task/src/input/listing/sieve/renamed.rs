//! A file that was read may come back under a wholly new name, with the size and the ETag that it had.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt};
use mapjob_commit::{Done, MappedFile, Stores};
use mapjob_connectors::Location;
use mapjob_model::Result;

use crate::input::listing::matched::File;

/// Each look for an object is a request, and an input may have any number of equal ones. So beyond one for each new
/// object, only this many with its contents are looked for.
const MOST_EQUAL_OBJECTS: usize = 16;
const AT_ONCE: usize = 16;

/// The new files that have one size and ETag.
#[derive(Default)]
struct Equals {
    /// The places of those that have no earlier name yet.
    places: Vec<usize>,
    looks_left: usize,
}

/// Pairs the places of `new` files with the URLs of equal ones that were mapped and are gone. With `replaces_changed`,
/// a file whose name another has taken does not count, since its records leave the output.
pub async fn earlier_names(
    done: &Done,
    stores: &Stores,
    new: Vec<(usize, &File)>,
    replaces_changed: bool,
) -> Result<Vec<(usize, String)>> {
    let mut equals = HashMap::<_, Equals>::new();
    for (place, file) in new.into_iter().filter(|(_, file)| file.size > 0 && !file.etag().is_empty()) {
        let equal = equals.entry((file.size, file.etag().to_owned())).or_default();
        equal.places.push(place);
        equal.looks_left = equal.places.len() + MOST_EQUAL_OBJECTS;
    }
    let mut pairs = Vec::new();
    let mut pages = done.inputs();
    while !equals.is_empty()
        && let Some(page) = pages.try_next().await?
    {
        let mut suspects = Vec::new();
        for (url, MappedFile { size, etag, .. }) in page {
            let version = (size, etag);
            if let Some(equal) = equals.get_mut(&version).filter(|equal| equal.looks_left > 0) {
                equal.looks_left -= usize::from(Location::parse(&url)?.is_remote());
                suspects.push((url, version));
            }
        }
        let look = |(url, version): (String, (u64, String))| async move {
            let is_gone = version_at(stores, &url).await?.is_none_or(|now| now != version && !replaces_changed);
            Result::<_>::Ok(is_gone.then_some((url, version)))
        };
        let gone: Vec<_> = futures::stream::iter(suspects).map(look).buffered(AT_ONCE).try_collect().await?;
        for (url, version) in gone.into_iter().flatten() {
            let Some(equal) = equals.get_mut(&version) else { continue };
            pairs.extend(equal.places.pop().map(|place| (place, url)));
            if equal.places.is_empty() {
                equals.remove(&version);
            }
        }
    }
    Ok(pairs)
}

/// A file that the job can no longer reach counts as gone, as when its bucket was deleted after a move.
async fn version_at(stores: &Stores, url: &str) -> Result<Option<(u64, String)>> {
    let head = async {
        let (store, location) = stores.root(url).await?;
        store.head(location.key).await
    };
    match head.await {
        Err(error) if error.is_transient() => Err(error),
        found => Ok(found.ok().flatten().map(|object| (object.size, object.etag))),
    }
}
