//! What a row group's statistics say of a column, in the order that jq gives to its JSON values.

use arrow_schema::{DataType, Field, TimeUnit};
use mapjob_model::{Bounds, Scalar};
use mapjob_text::time::SECONDS_A_DAY;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use crate::json::{write_date, write_timestamp};
use crate::marks::Mark;

/// The days of the years 0 to 9999, in which dates sort as their text does.
const FOUR_DIGIT_YEARS: std::ops::Range<i64> = -719_528..2_932_897;

/// `None` where they tell nothing. Floats are left out, since their statistics do not count NaN.
pub(super) fn bounds(group: &RowGroupMetaData, field: &Field) -> Option<Bounds> {
    let column = group.columns().iter().find(|column| column.column_path().parts() == [field.name().as_str()])?;
    let statistics = column.statistics().filter(|_| !field.data_type().is_nested() && Mark::of(field).is_none())?;
    let (nulls, mut bounds) = (statistics.null_count_opt(), Vec::new());
    if nulls != Some(0) {
        bounds.push((Scalar::Null, Scalar::Null));
    }
    if nulls != u64::try_from(group.num_rows()).ok() {
        bounds.push(range(statistics, field.data_type()).filter(|_| !statistics.is_min_max_deprecated())?);
    }
    Some(bounds)
}

fn range(statistics: &Statistics, kind: &DataType) -> Option<(Scalar<'static>, Scalar<'static>)> {
    let text = |bytes: &[u8]| Scalar::Text(bytes.to_vec().into());
    let (least, greatest): (i64, i64) = match (statistics, kind) {
        (_, DataType::Dictionary(_, values)) => return range(statistics, values),
        (Statistics::ByteArray(of), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View) => {
            return Some((text(of.min_opt()?.data()), text(of.max_opt()?.data())));
        }
        (Statistics::Boolean(of), _) => return Some((Scalar::Bool(*of.min_opt()?), Scalar::Bool(*of.max_opt()?))),
        (Statistics::Int32(of), _) => ((*of.min_opt()?).into(), (*of.max_opt()?).into()),
        (Statistics::Int64(of), _) => (*of.min_opt()?, *of.max_opt()?),
        _ => return None,
    };
    // A timestamp is cut to its second. `after` sorts behind any fraction or zone that may follow.
    let written = |ticks: i64, after: &[u8]| {
        let mut out = Vec::new();
        let days = match kind {
            DataType::Date32 => ticks,
            DataType::Timestamp(unit, _) => ticks.div_euclid(ticks_a_second(*unit)).div_euclid(SECONDS_A_DAY),
            _ => return None,
        };
        match kind {
            _ if !FOUR_DIGIT_YEARS.contains(&days) => return None,
            DataType::Timestamp(unit, _) => {
                write_timestamp(&mut out, ticks.div_euclid(ticks_a_second(*unit)), 0);
                out.extend_from_slice(after);
            }
            _ => write_date(&mut out, days),
        }
        Some(text(&out))
    };
    match kind.is_signed_integer() || kind.is_unsigned_integer() && least >= 0 && greatest >= 0 {
        true => Some((Scalar::Int(least), Scalar::Int(greatest))),
        false => Some((written(least, b"")?, written(greatest, b"~")?)),
    }
}

fn ticks_a_second(unit: TimeUnit) -> i64 {
    10_i64.pow(crate::typed::decimal_places(unit))
}
