//! `--time`.

use serde_json::{Value, json};

use super::{mapjob, object};
use crate::support::Workspace;

fn cron(schedule: &str, input: &str) -> [Value; 1] {
    let spec =
        json!({"input": {"files": {"paths": [input]}}, "output": {"files": {"path": "out"}, "ifExists": "Replace"}});
    let spec = json!({"schedule": schedule, "timeZone": "Europe/Berlin", "jobTemplate": {"spec": spec}});
    [object("CronMapJob", "nightly", spec)]
}

#[test]
fn a_date_a_local_time_or_an_instant_fills_in_the_paths() {
    let workspace = Workspace::new();
    let names = ["01-00:00", "01-02:30", "01-04:15", "02-00:30"];
    for name in names {
        workspace.write(&format!("in/{name}"), format!("{{\"at {name}\":1}}\n"));
    }
    let nightly = cron("30 2 * * *", "in/{time:%d-%R}");
    for (cron, time, name) in [
        (&nightly, "2026-03-01", names[1]),
        (&nightly, "2026-03-01T04:15", names[2]),
        (&nightly, "2026-03-01 04:15:00", names[2]),
        (&nightly, "2026-03-01T23:30:00Z", names[3]),
        (&nightly, "2026-02-28T22:15:00-05:00", names[2]),
        (&cron("@daily", "in/{time:%d-%R}"), "2026-03-01", names[0]),
        (&cron("0 5 29 2 *", "in/{time:%d-%R}"), "2026-03-01", names[0]),
        (&cron("* * * * *", "in/{time-1d:%d}-00:30"), "2026-03-03", names[3]),
    ] {
        mapjob(&workspace, "run", cron, &["--time", time]).assert_succeeded();
        assert_eq!(workspace.parts("out"), workspace.read(&format!("in/{name}")), "{time}");
    }
    for verb in ["plan", "infer"] {
        let ran = mapjob(&workspace, verb, &nightly, &["--time", "2026-03-01"]);
        assert!(ran.code == 0 && ran.stdout.contains(names[1]), "{ran}");
    }
}

#[test]
fn a_time_that_is_unclear_or_can_have_no_effect_is_refused() {
    let workspace = Workspace::new();
    let hourly = cron("15 * * * *", "in/{time:%F/%H}");
    let plain = cron("@daily", "in");
    let single = [object("MapJob", "once", plain[0]["spec"]["jobTemplate"]["spec"].clone())];
    for (file, time, why) in [
        (&hourly, "2026-03-01", "name one, such as 2026-03-01T00:15"),
        (&hourly, "03/01/2026", "write 2026-03-01"),
        (&hourly, "2026-02-30", "write 2026-03-01"),
        (&hourly, "2026-03-01T02:00[Asia/Tokyo]", "write 2026-03-01"),
        (&plain, "2026-03-01", "no input or output path holds {time:...}"),
        (&single, "2026-03-01", "once is a MapJob"),
    ] {
        mapjob(&workspace, "run", file, &["--time", time]).assert_failed("InvalidSpec", why);
    }
}
