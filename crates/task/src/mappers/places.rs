//! How the built-in mappers tell where their results come from.

use mapjob_mapper::internal::{OwnedKey, Places};
use mapjob_mapper::{Keys, Origin, Output, Records};
use mapjob_model::Result;

/// What `map` writes is laid to its record.
pub(super) fn each_record(
    origin: &Origin,
    records: Records<'_>,
    output: &mut Output<'_>,
    mut map: impl FnMut(&[u8], &mut Output<'_>) -> Result<()>,
) -> Result<()> {
    output.set_source(Some(&origin.source))?;
    records.iter().try_for_each(|record| {
        output.set_key(record.key);
        map(record.value, output)
    })
}

/// `rows` are the numbers in the block that has the `keys`.
pub(super) fn places_of_rows(origin: &Origin, keys: Keys<'_>, rows: impl Iterator<Item = usize>) -> Places {
    let mut places = Places::new(Some(origin.source.as_str().into()));
    rows.for_each(|row| places.push(&keys.of_row(row).map_or(OwnedKey::Unknown, OwnedKey::from)));
    places
}
