use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Period, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Incremental {
    /// Which history of an output table this job continues. Unset, it is `default`, and a run fails rather than pass
    /// over input that another job mapped with another mapper. Stating it says that this is meant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// For files: what to do when one that was read has another size or ETag. `Replace` maps it again and removes
    /// its old parts, and so gives each file splits of its own.
    #[serde(default)]
    pub on_change: OnChange,
    /// For files: what to do with a new one that has the size and ETag of one that was read and is gone. `Ignore`
    /// passes over it, and `Map` takes it as new. Unset, it is `Fail`, or `Map` where each file has an output of its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_rename: Option<OnRename>,
    /// For files: the most that one run takes. The others are left to later runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 5_000_000))]
    pub max_files: Option<u32>,
    /// Required for a table: a column of numbers, dates or timestamps that rises with each new or changed row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub cursor: Option<String>,
    /// For a table: the longest time from a row's getting its cursor value to its commit. Newer rows are left to the
    /// next run. It is required on MySQL, on MariaDB, on a PostgreSQL standby, and for numbers that no sequence gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag: Option<Period>,
    /// Required for a cursor of dates, or of timestamps with no zone: the zone that they are in, such as `UTC` or
    /// `Asia/Tokyo`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// For a table: what to do when rows have appeared below the mark, where no run reads them. Unset, it is `Fail`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_late_rows: Option<OnLateRows>,
}

impl Incremental {
    pub fn zone(&self) -> Result<Option<TimeZone>> {
        self.time_zone.as_ref().map(|name| crate::zone::named("spec.incremental.timeZone", name)).transpose()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnChange {
    #[default]
    Fail,
    Ignore,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnRename {
    Fail,
    Ignore,
    Map,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnLateRows {
    #[default]
    Fail,
    Ignore,
}
