//! The times of a CronMapJob.

use std::collections::HashSet;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use mapjob_model::cron::{CronMapJobSpec, data_paths, with_time};
use mapjob_model::{Error, Reason, Result, clip_end, timestamp};

#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
    /// The template's [`data_paths`].
    paths: Vec<String>,
}

impl Schedule {
    pub fn of(spec: &CronMapJobSpec) -> Result<Self> {
        let refuse = |why: &dyn std::fmt::Display| {
            let text = clip_end(&spec.schedule, 100);
            let message = format!("spec.schedule: {text:?} {why}; write five fields, such as \"*/10 * * * *\"");
            Error::new(Reason::InvalidSpec, message)
        };
        let text = match spec.schedule.trim() {
            "@midnight" => "@daily",
            text if text.contains("TZ=") => return Err(refuse(&"names a zone, which belongs in timeZone")),
            text => text,
        };
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron = parser
            .build()
            .parse(&with_plain_stars(text))
            .map_err(|error| refuse(&format_args!("is not understood ({error})")))?;
        let schedule = Self { cron, zone: spec.zone()?, paths: data_paths(&spec.job_template.spec) };
        schedule.next_after(Timestamp::UNIX_EPOCH).ok_or_else(|| refuse(&"names a day that never comes"))?;
        Ok(schedule)
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let time = Timestamp::from_second(time.as_second()).ok()?.to_zoned(self.zone.clone());
        self.cron.find_next_occurrence(&time, false).ok().map(|next| next.timestamp())
    }

    fn times_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_after(time), |time| self.next_after(*time))
    }

    /// The latest `count` times in `(after, now]`, the oldest first. It looks back no further than it must, however
    /// long ago `after` is.
    pub fn latest(&self, count: usize, after: Timestamp, now: Timestamp) -> Vec<Timestamp> {
        let mut reach = SignedDuration::from_hours(3);
        loop {
            let start = now.saturating_sub(reach).map_or(after, |start| start.max(after));
            let mut times: Vec<_> = self.times_after(start).take_while(|time| *time <= now).collect();
            if times.len() >= count || start == after {
                return times.split_off(times.len().saturating_sub(count));
            }
            reach *= 2;
        }
    }

    /// Whether the time decides what a job reads or where it writes.
    pub fn has_time_in_paths(&self) -> bool {
        self.paths_at(Timestamp::UNIX_EPOCH) != self.paths
    }

    /// The [`data_paths`] of the job for `time`. A path that cannot be filled in stays as it is.
    pub fn paths_at(&self, time: Timestamp) -> Vec<String> {
        let time = time.to_zoned(self.zone.clone());
        self.paths.iter().map(|path| with_time(path, &time).unwrap_or_else(|_| path.clone())).collect()
    }

    /// Of the times that fill in the same paths, keeps the last.
    pub fn with_distinct_paths(&self, mut times: Vec<Timestamp>) -> Vec<Timestamp> {
        let mut seen = HashSet::new();
        times.reverse();
        times.retain(|time| seen.insert(self.paths_at(*time)));
        times.reverse();
        times
    }

    /// The time that `--time` names. A date stands for the schedule's time on that day, or else for its start.
    pub fn time_named(&self, text: &str) -> Result<Timestamp> {
        let refuse = |why: &str| Error::new(Reason::InvalidSpec, format!("--time {}: {why}", clip_end(text, 64)));
        if !self.has_time_in_paths() {
            return Err(refuse("no input or output path holds {time:...}, so every time gives the same job"));
        }
        let wrong = || refuse("write 2026-03-01, 2026-03-01T02:30 in the schedule's zone, or 2026-03-01T01:30:00Z");
        let pieces = timestamp::parse(text.trim()).ok_or_else(wrong)?;
        let zone = match pieces.to_numeric_offset() {
            Some(offset) => TimeZone::fixed(offset),
            None if pieces.time_zone_annotation().is_some() => return Err(wrong()),
            None => self.zone.clone(),
        };
        let time =
            zone.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default())).map_err(|_| wrong())?;
        if pieces.time().is_some() {
            return Ok(time);
        }
        let just_before = time.checked_sub(SignedDuration::from_secs(1)).map_err(|_| wrong())?;
        let of_day = self.times_after(just_before).take_while(|time| zone.to_datetime(*time).date() == pieces.date());
        match self.with_distinct_paths(of_day.collect())[..] {
            [] => Ok(time),
            [only] => Ok(only),
            [first, ..] => Err(refuse(&format!(
                "the schedule's times on that day fill in different paths; name one, such as {}",
                zone.to_datetime(first).strftime("%FT%R")
            ))),
        }
    }
}

/// A day matches by the month's or by the week's field, unless one of them is a star. batch/v1 also takes `*/1` for a
/// star, and a list that holds one.
fn with_plain_stars(text: &str) -> String {
    let is_star = |field: &str| field.split(',').any(|item| ["*", "?", "*/1", "?/1"].contains(&item));
    text.split_whitespace().map(|field| if is_star(field) { "*" } else { field }).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schedule(text: &str, zone: &str) -> Result<Schedule> {
        let template = json!({"spec": {"input": {}, "output": {}}});
        Schedule::of(
            &serde_json::from_value(json!({"schedule": text, "timeZone": zone, "jobTemplate": template})).unwrap(),
        )
    }

    /// What runs for a controller that looks once a minute for so many hours.
    fn runs(text: &str, from: &str, hours: i64) -> Vec<String> {
        let (schedule, start) = (schedule(text, "Europe/Berlin").unwrap(), from.parse::<Timestamp>().unwrap());
        let (mut last, mut times) = (start, Vec::new());
        for minute in 0..hours * 60 {
            if let Some(due) = schedule.latest(1, last, start + SignedDuration::from_secs(minute * 60 + 1)).pop() {
                times.push(due.to_zoned(schedule.zone.clone()).strftime("%d %H:%M%z").to_string());
                last = due;
            }
        }
        times
    }

    #[test]
    fn a_time_of_day_runs_once_when_the_clocks_go_back_or_forward() {
        assert_eq!(runs("30 2 * * *", "2026-10-24T12:00:00Z", 48), ["25 02:30+0200", "26 02:30+0100"]);
        assert_eq!(runs("30 2 * * *", "2026-03-28T12:00:00Z", 48), ["29 03:00+0200", "30 02:30+0200"]);
    }

    #[test]
    fn an_hourly_schedule_runs_in_every_hour_that_there_is() {
        let autumn = ["25 01:30+0200", "25 02:30+0200", "25 02:30+0100", "25 03:30+0100"];
        assert_eq!(runs("30 * * * *", "2026-10-24T23:00:00Z", 4), autumn);
        assert_eq!(runs("30 * * * *", "2026-03-29T00:00:00Z", 2), ["29 01:30+0100", "29 03:30+0200"]);
        assert_eq!(runs("*/10 * * * *", "2026-10-24T22:59:00Z", 4).len(), 24);
    }

    #[test]
    fn the_two_fields_for_the_day_combine_as_in_batch_v1() {
        let days = |text| {
            runs(text, "2026-05-30T12:00:00Z", 24 * 10).iter().map(|run| &run[..2]).collect::<Vec<_>>().join(" ")
        };
        for text in ["0 0 * * MON", "0 0 */1 * MON", "0 0 ? * MON", "0 0 *,5 * MON"] {
            assert_eq!(days(text), "01 08", "{text}");
        }
        assert_eq!(days("0 0 5 * */1"), "05");
        assert_eq!(days("0 0 5 * MON"), "01 05 08");
        assert_eq!(days("0 0 */2 * MON"), "31 01 03 05 07 08 09");
    }

    #[test]
    fn the_spellings_of_batch_v1_are_taken_and_others_are_refused_with_the_cause() {
        for text in ["@hourly", "@midnight", "@annually", "0/15 9-17 ? jan-JUN MON,fri", "0 0 29 2 *", " 0  0 * * 0 "] {
            assert!(schedule(text, "UTC").is_ok(), "{text}");
        }
        for (text, zone, cause) in [
            ("* * * *", "UTC", "five fields"),
            ("* * * * * *", "UTC", "five fields"),
            ("61 * * * *", "UTC", "not understood"),
            ("@every 5m", "UTC", "not understood"),
            ("0 0 30 2 *", "UTC", "never comes"),
            ("CRON_TZ=UTC 0 * * * *", "UTC", "timeZone"),
            ("@daily", "Mars/Olympus", "spec.timeZone"),
        ] {
            assert!(schedule(text, zone).unwrap_err().message.contains(cause), "{text}");
        }
    }
}
