//! A file that was read may come back under another name, once logrotate or someone else has compressed or unpacked it.

use mapjob_commit::{CODEC_ENDINGS, Done, without_codec_ending};
use mapjob_model::Result;

/// Those of the `new` files that earlier runs have read in another form, each with its place and that form's URL.
pub async fn read_before(done: &Done, new: &[(usize, &str)]) -> Result<Vec<(usize, String)>> {
    if !done.history.has_commits {
        return Ok(Vec::new());
    }
    let mut forms = Vec::new();
    for &(place, url) in new {
        let stem = without_codec_ending(url);
        let others = CODEC_ENDINGS.iter().map(|ending| format!("{stem}{ending}")).filter(|other| other != url);
        forms.extend(others.map(|other| (other, place)));
    }
    forms.sort_unstable();
    let urls: Vec<&str> = forms.iter().map(|(url, _)| url.as_str()).collect();
    let mut found = Vec::new();
    done.look_up_inputs(&urls, |at, _| found.push((forms[at].1, forms[at].0.clone()))).await?;
    found.sort_unstable();
    found.dedup_by_key(|(place, _)| *place);
    Ok(found)
}
