//! The server's clock, as a cursor of dates or timestamps would hold it.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::failure::Outcome;
use crate::session::Session;
use crate::sql_type::SqlType;

/// The length of `2026-12-25 10:00:00`.
const TO_THE_SECOND: usize = 19;
/// How far an application's clock may be ahead of the server's.
const SKEW: Duration = Duration::from_secs(300);

/// The finest step of any server's clock.
const TICK: SignedDuration = SignedDuration::from_micros(1);

pub(super) struct Clock {
    /// The latest value that a run may take. A row from the future would put the mark above all that come before then.
    pub cutoff: String,
    /// A value above this was not drawn from the clock.
    pub future: String,
}

impl Clock {
    pub fn fits(kind: &SqlType) -> bool {
        matches!(kind, SqlType::Date | SqlType::Timestamp | SqlType::TimestampTz)
    }

    /// `zone` is that of values that have none.
    pub async fn read(session: &mut Session, kind: &SqlType, lag: Duration, zone: &TimeZone) -> Outcome<Self> {
        let engine = session.engine();
        let now = Duration::from_micros(session.count(engine.now_in_micros).await?);
        let instant = |since_1970: Duration| Timestamp::UNIX_EPOCH.checked_add(since_1970).unwrap_or(Timestamp::MAX);
        let value = |time: DateTime, days: i64| match kind {
            SqlType::Date => time.date().saturating_add(SignedDuration::from_hours(24 * days)).to_string(),
            SqlType::TimestampTz => format!("{}{}", time.strftime("%F %T%.6f"), engine.utc_suffix),
            _ => time.strftime("%F %T%.6f").to_string(),
        };
        Ok(Self {
            // A day is taken once it is over.
            cutoff: value(passed_for_good(zone, instant(now.saturating_sub(lag))), -1),
            future: value(highest_shown(zone, instant(now + SKEW)), 1),
        })
    }

    /// How long more rows may get the value `high`, which a column of whole seconds gives to many.
    pub fn rest_of_tick(&self, high: &str) -> Duration {
        match high.split_at_checked(TO_THE_SECOND) {
            Some((second, fraction)) if self.cutoff.starts_with(second) => {
                let digits = fraction.strip_prefix('.').unwrap_or_default().bytes().take_while(u8::is_ascii_digit);
                Duration::from_secs(1) / 10_u32.pow(digits.count().min(6) as u32)
            }
            _ => Duration::ZERO,
        }
    }
}

/// Whether a number has the digits of a time since 1970, in seconds or in thousandths, millionths or billionths of one.
pub(super) fn is_unix_time(number: &str) -> bool {
    matches!(number.bytes().take_while(u8::is_ascii_digit).count(), 10 | 13 | 16 | 19)
}

/// The latest local time that the zone's clocks do not show again after `time`. So an hour that comes twice is read the
/// second time.
fn passed_for_good(zone: &TimeZone, time: Timestamp) -> DateTime {
    let local = zone.to_datetime(time);
    let after_next_change = zone.following(time).next().map(|change| zone.to_datetime(change.timestamp()));
    after_next_change.map_or(local, |again| local.min(again.saturating_sub(TICK)))
}

/// The latest local time that the zone's clocks have shown by `time`.
fn highest_shown(zone: &TimeZone, time: Timestamp) -> DateTime {
    let local = zone.to_datetime(time);
    let last_change = zone.preceding(time).next().and_then(|change| change.timestamp().checked_sub(TICK).ok());
    last_change.map_or(local, |before| local.max(zone.to_datetime(before)))
}
