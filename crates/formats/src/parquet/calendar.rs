//! Dates and timestamps that Spark wrote in its legacy calendar, which is Julian before 1582-10-15. Parquet's own is
//! Gregorian in all years, so the same number of days would be another date.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, TimestampMicrosecondType, TimestampMillisecondType};
use arrow_array::{ArrayRef, FixedSizeBinaryArray};
use arrow_schema::{DataType, Field, TimeUnit};
use mapjob_model::{Bounds, Result, Scalar, clip_end};
use mapjob_text::time::SECONDS_A_DAY;
use parquet::file::metadata::FileMetaData;

use super::failure::damaged;
use super::footer::note;
use super::types::{children, map_children};
use crate::error::corrupt;
use crate::marks::{Mark, int96_instant, words};

/// 1582-10-15, in days after 1970-01-01.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1900-01-01. Before it, the legacy calendar also gives time zones other offsets.
const FIRST_ZONED_DAY: i64 = -25_567;
const MICROS_A_DAY: i64 = SECONDS_A_DAY * 1_000_000;

/// What a file has in the legacy calendar.
pub(super) struct LegacyCalendar {
    /// Dates, and timestamps other than INT96.
    has_dates: bool,
    has_int96: bool,
    /// Whether the writer noted that its time zone was UTC.
    is_utc: bool,
}

impl LegacyCalendar {
    pub fn of(file: &FileMetaData) -> Option<Self> {
        let version = match note(file, "org.apache.spark.version") {
            Some(version) => version.split('.').map_while(|number| number.parse().ok()).collect(),
            // Only releases before 3.0 leave out their version.
            None if note(file, "org.apache.spark.sql.parquet.row.metadata").is_some() => vec![2_u32],
            None => vec![u32::MAX],
        };
        let has_dates = version < vec![3, 0] || note(file, "org.apache.spark.legacyDateTime").is_some();
        let has_int96 = version < vec![3, 1] || note(file, "org.apache.spark.legacyINT96").is_some();
        let is_utc =
            matches!(note(file, "org.apache.spark.timeZone"), Some("UTC" | "Etc/UTC" | "GMT" | "Z" | "+00:00"));
        (has_dates || has_int96).then_some(Self { has_dates, has_int96, is_utc })
    }

    /// Whether the statistics of a column hold for its values after [`Self::rebase`].
    pub fn keeps(&self, field: &Field, bounds: &Bounds) -> bool {
        let is_early = |(least, _): &(Scalar<'_>, _)| matches!(least, Scalar::Text(text) if **text < b"1900"[..]);
        !(self.has_dates && field.data_type().is_temporal() && bounds.iter().any(is_early))
    }

    /// The column with the dates and times that its writer meant, at any depth.
    pub fn rebase(&self, array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
        self.rebase_part(array, field)
            .map_err(|error| error.about(format_args!("column {:?}", clip_end(field.name(), 100))))
    }

    fn rebase_part(&self, array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
        let rebased = |ticks: i64, ticks_a_day: i64| -> Result<i64> {
            Ok(ticks.saturating_add(self.days_to_add(ticks.div_euclid(ticks_a_day))?.saturating_mul(ticks_a_day)))
        };
        Ok(match field.data_type() {
            DataType::Date32 if self.has_dates => {
                let rebased = |day: i32| day.saturating_add(julian_lead(day.into()) as i32);
                Arc::new(array.as_primitive::<Date32Type>().unary::<_, Date32Type>(rebased))
            }
            // Spark does not rebase a timestamp that has no zone.
            DataType::Timestamp(TimeUnit::Microsecond, Some(zone)) if self.has_dates => {
                let array = array.as_primitive::<TimestampMicrosecondType>();
                let array = array.try_unary::<_, TimestampMicrosecondType, _>(|ticks| rebased(ticks, MICROS_A_DAY))?;
                Arc::new(array.with_timezone(zone.clone()))
            }
            DataType::Timestamp(TimeUnit::Millisecond, Some(zone)) if self.has_dates => {
                let array = array.as_primitive::<TimestampMillisecondType>();
                let array =
                    array.try_unary::<_, TimestampMillisecondType, _>(|ticks| rebased(ticks, MICROS_A_DAY / 1000))?;
                Arc::new(array.with_timezone(zone.clone()))
            }
            _ if self.has_int96 && matches!(Mark::of(field), Some(Mark::Int96 | Mark::Int96Utc)) => {
                let values = array
                    .as_fixed_size_binary()
                    .iter()
                    .map(|bytes| bytes.map(|bytes| self.rebase_int96(bytes)).transpose());
                let values: Vec<_> = values.collect::<Result<_>>()?;
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.into_iter(), 12).map_err(damaged)?)
            }
            nested if !children(nested).is_empty() => {
                map_children(array, field, &|part, of| self.rebase_part(part, of))?
            }
            _ => array.clone(),
        })
    }

    /// The last of its three words is the day.
    fn rebase_int96(&self, bytes: &[u8]) -> Result<[u8; 12]> {
        let days = self.days_to_add(int96_instant(bytes).0.div_euclid(MICROS_A_DAY))?;
        let mut rebased = [0; 12];
        rebased[..8].copy_from_slice(&bytes[..8]);
        rebased[8..].copy_from_slice(&words(bytes)[2].wrapping_add_signed(days as i32).to_le_bytes());
        Ok(rebased)
    }

    /// For a timestamp on this day.
    fn days_to_add(&self, day: i64) -> Result<i64> {
        if self.is_utc || day >= FIRST_ZONED_DAY {
            return Ok(julian_lead(day));
        }
        Err(corrupt(
            "Spark wrote a timestamp before 1900 in its legacy calendar, in which it depends on the writer's time zone. \
             Leave the column out of `columns`, or write the file again with `spark.sql.parquet.datetimeRebaseModeInWrite` \
             and `int96RebaseModeInWrite` set to CORRECTED",
        ))
    }
}

/// The days from `day` to the Gregorian date that is written as its Julian date is. A Julian 29 February that the Gregorian
/// year lacks becomes 1 March, as in Spark.
fn julian_lead(day: i64) -> i64 {
    /// 1 March of the Julian year 0. Years are counted from March, so that a leap day is the last of its year.
    const JULIAN_START: i64 = -719_470;
    const DAYS_IN_FOUR_YEARS: i64 = 1461;
    if day >= FIRST_GREGORIAN_DAY {
        return 0;
    }
    let year = (4 * (day - JULIAN_START) + 3).div_euclid(DAYS_IN_FOUR_YEARS);
    2 - year.div_euclid(100) + year.div_euclid(400)
}
