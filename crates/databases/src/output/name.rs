//! What the server resolves a table's name to, and the ways in which a job may have written it.

/// How many mixes of upper and lower case are tried of a table's name, and of a schema's. They cover every mix of
/// 12 letters and of 4.
const TABLE_CASES: usize = 1 << 12;
const SCHEMA_CASES: usize = 1 << 4;

/// A table as the catalog names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    /// On MySQL, the database.
    pub schema: String,
    pub table: String,
}

impl TableName {
    /// The one spelling that stands for all others. Ledgers hold its digest, so it never changes.
    pub fn canonical(&self) -> String {
        format!("{}.{}", quoted(&self.schema, '"'), quoted(&self.table, '"'))
    }

    /// Spellings that may mean this table: with and without its schema, bare and quoted, in mixes of case.
    /// Only the server can say which of them do.
    pub fn spellings(&self) -> impl Iterator<Item = String> + use<> {
        let schemas = part_spellings(&self.schema, SCHEMA_CASES).into_iter().map(|schema| schema + ".");
        let tables = part_spellings(&self.table, TABLE_CASES);
        std::iter::once(String::new())
            .chain(schemas)
            .flat_map(move |schema| tables.iter().map(|table| format!("{schema}{table}")).collect::<Vec<_>>())
    }
}

fn quoted(name: &str, mark: char) -> String {
    format!("{mark}{}{mark}", name.replace(mark, &format!("{mark}{mark}")))
}

/// The usual spellings bare and in both kinds of quotes, then `cases` bare ones, those with the fewest capitals first.
fn part_spellings(name: &str, cases: usize) -> Vec<String> {
    let lower = name.to_ascii_lowercase();
    let capitalised = |word: &str| with_capital(word, 0).unwrap_or_else(|| word.into());
    let title: String = lower.split_inclusive('_').map(capitalised).collect();
    let usual = [name.to_owned(), name.to_ascii_uppercase(), lower.clone(), capitalised(&lower), title];
    let mut all: Vec<_> = usual.iter().flat_map(|bare| [quoted(bare, '"'), quoted(bare, '`'), bare.clone()]).collect();

    // Each mix, with the place from which further letters may be raised.
    let mut mixes = vec![(lower, 0)];
    let mut next = 0;
    while mixes.len() < cases
        && let Some((mix, from)) = mixes.get(next).cloned()
    {
        mixes.extend((from..mix.len()).filter_map(|at| Some((with_capital(&mix, at)?, at + 1))));
        next += 1;
    }
    all.extend(mixes.into_iter().map(|(mix, _)| mix));
    all.sort_unstable();
    all.dedup();
    all
}

/// `None` unless the byte at `at` is a small ASCII letter.
fn with_capital(text: &str, at: usize) -> Option<String> {
    let mut raised = text.as_bytes().get(at)?.is_ascii_lowercase().then(|| text.to_owned())?;
    raised[at..=at].make_ascii_uppercase();
    Some(raised)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spellings(table: &str) -> Vec<String> {
        TableName { schema: "public".into(), table: table.into() }.spellings().collect()
    }

    #[test]
    fn a_short_name_is_spelled_in_every_case_and_a_long_one_in_the_likely_ones() {
        let short = spellings("orderitems");
        for spelling in ["orderitems", "oRdErItEmS", "\"orderitems\"", "`public`.`orderitems`", "PUBLIC.OrderItems"] {
            assert!(short.iter().any(|known| known == spelling), "{spelling}");
        }
        let long = spellings("é_daily_order_totals_by_region");
        for spelling in ["é_Daily_Order_Totals_By_Region", "Public.é_DAILY_ORDER_TOTALS_BY_REGION"] {
            assert!(long.iter().any(|known| known == spelling), "{spelling}");
        }
        assert!(spellings(&"x".repeat(63)).len() < 150_000);
    }

    #[test]
    fn the_canonical_spelling_quotes_both_parts() {
        assert_eq!(TableName { schema: "a.b".into(), table: "c\"d".into() }.canonical(), r#""a.b"."c""d""#);
    }
}
