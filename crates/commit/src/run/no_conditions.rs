//! Takes the place of `conditions` in a build without jq, which refuses `output.expect`.

use mapjob_model::{Counters, Error, Result};
use serde_json::Value;

pub fn reads(_: &str) -> Result<Vec<Vec<String>>> {
    Err(Error::left_out("output.expect", "jq"))
}

pub fn unmet(conditions: &[String], _: &Counters, _: &Value) -> Result<Option<String>> {
    conditions.iter().try_for_each(|text| reads(text).map(drop)).map(|()| None)
}
