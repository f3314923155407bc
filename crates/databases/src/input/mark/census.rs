//! Counts of rows by which one that has entered is told from those that have left.
//!
//! Rows are counted in bands of values, and each band in lanes by a hash of the value. A lane also sums the first
//! powers of its hashes. If it has lost `n` rows and gained none, its sums have fallen by those of `n` numbers, and
//! that can be tested without knowing the numbers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::dialect::list;
use crate::failure::Outcome;
use crate::input::look::Look;

const LANES: u8 = 64;
const POWERS: usize = 4;
/// The sums' modulus. The product of two numbers below it fits a BIGINT.
const PRIME: i128 = (1 << 31) - 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Band {
    /// Its lowest value, as the server prints it.
    pub from: Option<String>,
    lanes: BTreeMap<u8, Lane>,
}

/// The number of rows, and the sums of the powers of their hashes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Lane(u64, [u32; POWERS]);

impl Lane {
    /// The fewest rows that can have entered it since it was `earlier`.
    fn entered_since(&self, earlier: &Self) -> u64 {
        let Some(left) = earlier.0.checked_sub(self.0) else { return self.0 - earlier.0 };
        // Newton's identities give the elementary symmetric polynomials of the hashes that left, here each times the
        // factorial of its degree. Those of a degree above the number of hashes are zero.
        let mut symmetric = vec![1];
        for degree in 1..=POWERS {
            let mut factor = 1;
            let mut sum = 0;
            for power in 1..=degree {
                let fall = i128::from(earlier.1[power - 1]) - i128::from(self.1[power - 1]);
                sum += factor * symmetric[degree - power] * fall;
                factor *= -((degree - power) as i128);
            }
            symmetric.push(sum % PRIME);
        }
        u64::from(symmetric.iter().skip(left as usize + 1).any(|&polynomial| polynomial != 0))
    }
}

impl Band {
    pub fn rows(&self) -> u64 {
        self.lanes.values().map(|lane| lane.0).sum()
    }

    /// The fewest rows that can have entered it since it was `earlier`.
    pub fn entered_since(&self, earlier: &Self) -> u64 {
        let then = |number: &u8| earlier.lanes.get(number).copied().unwrap_or_default();
        self.lanes.iter().map(|(number, lane)| lane.entered_since(&then(number))).sum()
    }

    pub fn absorb(&mut self, above: &Self) {
        for (number, Lane(rows, sums)) in &above.lanes {
            let lane = self.lanes.entry(*number).or_default();
            lane.0 += rows;
            lane.1 = std::array::from_fn(|at| (lane.1[at] + sums[at]) % PRIME as u32);
        }
    }
}

/// Counts the rows that meet `terms`, in one band for each of the rising `starts`.
pub(super) async fn census(look: &mut Look, starts: Vec<Option<String>>, terms: Vec<String>) -> Outcome<Vec<Band>> {
    let engine = look.source.engine;
    let case = |(place, end): (usize, &String)| format!("WHEN {} THEN {place} ", look.compare("<", end));
    let cases: String = starts.iter().skip(1).flatten().enumerate().map(case).collect();
    let power = |below: usize| format!("sum(mapjob_hash{})", format!(" * mapjob_hash % {PRIME}").repeat(below));
    // The fence keeps the server from working the hash out anew for each use.
    let sql = format!(
        "SELECT mapjob_band, mapjob_hash % {LANES}, count(*), {} FROM ( \
           SELECT CASE {cases}WHEN TRUE THEN {} END AS mapjob_band, {} & {PRIME}{} AS mapjob_hash {}{} \
         ) AS mapjob_census GROUP BY 1, 2",
        list((0..POWERS).map(power)),
        starts.len().saturating_sub(1),
        (engine.hash)(&look.cursor.sql),
        engine.widen_hash,
        look.rows(terms),
        engine.subquery_fence,
    );
    let mut bands: Vec<_> = starts.into_iter().map(|from| Band { from, lanes: BTreeMap::new() }).collect();
    for row in look.session.run(&sql).await?.rows {
        let Some(band) = bands.get_mut(row.number::<usize>(0)) else { continue };
        let sums = std::array::from_fn(|at| (row.number::<i128>(3 + at) % PRIME) as u32);
        band.lanes.insert(row.number(1), Lane(row.number(2), sums));
    }
    Ok(bands)
}
