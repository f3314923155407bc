//! Filters that jq would answer, but not as their author meant.

use std::time::Duration;

use serde_json::{Value, json};

use super::uniting::parquet_files;
use super::{job, lines_of, rows_in, workspace};
use crate::support::cluster::merged;
use crate::support::service::Service;

pub(super) fn csv() -> Value {
    json!({"format": "csv"})
}

pub(super) fn with_http(input: Value, service: &Service, filters: Value) -> Value {
    merged(job(input, "", json!({})), json!({"mapper": {"http": merged(json!({"url": service.url}), filters)}}))
}

#[test]
fn a_cell_is_not_compared_with_a_number_on_any_path_or_in_any_record() {
    let rows = "early,\n".repeat(20) + "late,3\n";
    let workspace = workspace(&[("a.csv", &format!("kind,month\n{rows}"))]);
    let conditions = ["4 > .month", ".month == 3", ".month | IN(3, 4)", "try (.month < 4)"];
    for condition in conditions {
        for (format, end) in [("lines", ""), ("lines", " | keys"), ("csv", ""), ("parquet", " | {kind}")] {
            let filter = format!(r#"select(.kind == "late" and ({condition})){end}"#);
            let spec = merged(job(csv(), &filter, json!({"format": format})), json!({"badRecords": {"max": 100}}));
            workspace.run(spec).assert_failed("InvalidSpec", "tonumber");
        }
    }
    workspace.run(job(csv(), ".month > 1", json!({}))).assert_failed("InvalidSpec", "at the field \"month\"");
    assert_eq!(lines_of(&workspace, csv(), "select((.month | tonumber?) < 4 and .kind != 7) | .kind"), "\"late\"\n");
}

#[test]
fn a_folder_is_not_compared_with_a_number_even_where_that_would_rule_out_every_file() {
    for (format, text) in [("csv", "id\n1\n"), ("jsonl", "{\"id\":\"1\"}\n"), ("json", "[{\"id\":\"1\"}]")] {
        let workspace = workspace(&[("month=3/f", text), ("month=10/f", text)]);
        for condition in [".month >= 4", ".month < 4", ".month == 3", ".month[:1] > 2", r#".month >= "4""#] {
            let spec = job(json!({"format": format}), &format!("select({condition})"), json!({}));
            workspace.run(spec).assert_failed("InvalidSpec", "tonumber");
        }
        let filter = r#"select((.month | tonumber) >= 4 and .month != "3") | .month"#;
        assert_eq!(lines_of(&workspace, json!({"format": format}), filter), "\"10\"\n");
    }
}

#[test]
fn a_folder_that_is_no_column_is_not_read_as_null() {
    let workspace = workspace(&[("day=1/f", "{\"id\":1}\n")]);
    for input in [json!({}), json!({"format": "jsonl", "paths": ["in/day=1"]})] {
        let ran = workspace.run(job(input.clone(), r#"select(.day == "1")"#, json!({})));
        ran.assert_failed("InvalidSpec", "\"day\", which only a folder of the file has");
        assert_eq!(lines_of(&workspace, input, "[.id, .day?, .other]"), "[1,null,null]\n");
    }
}

#[test]
fn the_strings_of_json_itself_compare_as_in_jq() {
    let workspace = workspace(&[("month=3/f", "{\"v\":\"3\",\"at\":\"2026-03-01T00:00:00.5Z\"}\n")]);
    for format in ["lines", "jsonl"] {
        let filter = r#"[.v >= 4, .v == 3, .at >= "2026-03-01T00:00:00Z"]"#;
        let ran = workspace.run(job(json!({"format": format}), filter, json!({})));
        assert!(ran.assert_succeeded().stderr.contains("DoubtfulComparison"), "{ran}");
        assert_eq!(workspace.parts("out"), b"[true,false,false]\n");
    }
}

#[test]
fn other_comparisons_by_type_or_spelling_are_refused_whatever_the_statistics_say() {
    let workspace =
        parquet_files("[dict(n=[5, 6, 7], s=['20', '3', '40'], b=['false', 'true', 'x'], f=[1.0, float('nan'), 9.0])]");
    for (condition, advice) in [
        (r#".n == "6""#, "a string with a number"),
        (r#".s < "10""#, "numbers as text"),
        (".s > (.n | tostring)", "numbers as text"),
        (".b == true", "a string with a boolean"),
        (".b", "as a condition"),
        (".b | not", "as a condition"),
        (".f > 100", "numbers)"),
    ] {
        for format in ["lines", "parquet"] {
            let spec = job(json!({"format": "parquet"}), &format!("select({condition})"), json!({"format": format}));
            workspace.run(spec).assert_failed("InvalidSpec", advice);
        }
    }
    let filter = r#"select([.s] > ["25"] and (.f | numbers) > 0) | .n"#;
    assert_eq!(lines_of(&workspace, json!({"format": "parquet"}), filter), "7\n");
}

#[test]
fn timestamps_of_columns_compare_as_times() {
    let midnight = 1_772_323_200_000_i64;
    let file = |n: i64, after: i64, text: &str| {
        format!("dict(n=[{n}], at=a([{}], pa.timestamp('ms', 'UTC')), text=['{text}'])", midnight + after)
    };
    let files = [
        file(1, -1000, "2026-03-01T01:59:59+02:00"),
        file(2, 0, "2026-03-01 00:00:00 UTC"),
        file(3, 500, "2026-02-28 17:00:00.5 -0700"),
    ];
    let workspace = parquet_files(&format!("[{}]", files.join(", ")));
    for (comparison, kept) in [
        (r#">= "2026-03-01T00:00:00Z""#, [2, 3].as_slice()),
        (r#"> "2026-03-01 00:00:00Z""#, &[3]),
        (r#"<= "2026-03-01T05:00:00+05:00""#, &[1, 2]),
        (r#"> "2026-02-28""#, &[1, 2, 3]),
        (r#"== "2026-02-28T23:00:00-01:00""#, &[2]),
    ] {
        let expected: String = kept.iter().map(|n| format!("{{\"n\":{n}}}\n")).collect();
        for (column, format) in [("at", "jsonl"), ("at", "parquet"), ("text", "jsonl"), ("text", "parquet")] {
            let filter = format!("select(.{column} {comparison}) | {{n}}");
            workspace.run(job(json!({"format": "parquet"}), &filter, json!({"format": format}))).assert_succeeded();
            assert_eq!(rows_in(&workspace, "out", format), expected, "{filter}");
        }
    }
}

#[test]
fn a_date_beside_a_timestamp_is_its_midnight() {
    let workspace = parquet_files(
        "[dict(n=[1, 2], d=a([20513] * 2, 'date32'), ts=a([1772323200000, 1772341200000], pa.timestamp('ms', 'UTC')), \
               s=['2026-03-01T00:00:00', '2026-03-01 05:00:00'])]",
    );
    for (condition, kept) in [
        (r#".d >= "2026-03-01T00:00:00Z""#, "{\"n\":1}\n{\"n\":2}\n"),
        (r#".ts <= "2026-03-01""#, "{\"n\":1}\n"),
        (".d == .ts", "{\"n\":1}\n"),
        (r#".s == "2026-03-01""#, "{\"n\":1}\n"),
        (r#".s > "2026-03-01""#, "{\"n\":2}\n"),
    ] {
        for format in ["jsonl", "parquet"] {
            let filter = format!("select({condition}) | {{n}}");
            workspace.run(job(json!({"format": "parquet"}), &filter, json!({"format": format}))).assert_succeeded();
            assert_eq!(rows_in(&workspace, "out", format), kept, "{filter}");
        }
    }
}

#[test]
fn cells_that_spell_numbers_are_not_joined_repeated_or_sought_among_numbers() {
    let workspace = workspace(&[("year=2026/month=10/f", "id,p,q\n1,9.5,10.25\n")]);
    for filter in [".p + .q", ".p += .q", "[.p, .q] | add", "{n: (.id * 2)}", ".id as $id | [1, 2] | index($id)"] {
        workspace.run(job(csv(), filter, json!({}))).assert_failed("InvalidSpec", "tonumber");
    }
    let filter = r#"[.year + .month, "0" * 2 + .id, .p + "-" + .q, "\(.id)\(.id)", (.id as $id | ["1"] | index($id))]"#;
    assert_eq!(lines_of(&workspace, csv(), filter), "[\"202610\",\"001\",\"9.5-10.25\",\"11\",0]\n");
}

#[test]
fn the_filters_of_a_service_are_refused_alike() {
    let service = Service::echo(Duration::ZERO);
    let workspace = workspace(&[("a.csv", "id,month\n1,3\n")]);
    for (filters, advice) in [
        (json!({"body": "select(.month >= 4)"}), "tonumber"),
        (json!({"body": "map(select(.month >= 4))", "batchSize": 2}), "tonumber"),
        (json!({"urlFrom": "select(.month >= 4) | .id"}), "tonumber"),
        (json!({"result": "{day: $record.day}"}), "mapper.http.result reads the field \"day\""),
        (json!({"body": "{day}"}), "mapper.http.body reads the field \"day\""),
    ] {
        workspace.run(with_http(csv(), &service, filters)).assert_failed("InvalidSpec", advice);
    }
    assert_eq!(service.count(), 0);
    let of_record = with_http(csv(), &service, json!({"result": "$record.month >= 4"}));
    workspace.run(of_record).assert_failed("InvalidSpec", "tonumber");
    workspace.run(with_http(csv(), &service, json!({"result": "[$record.id, tojson > 4]"}))).assert_succeeded();
    assert_eq!(workspace.parts("out"), b"[\"1\",true]\n");
}

#[test]
fn a_column_that_no_file_has_is_refused_and_one_that_some_have_is_null_in_the_others() {
    let workspace = workspace(&[("a.csv", "id,Total\n1,5\n"), ("b.csv", "id,total,email\n2,6,x\n")]);
    let run = |input, filter| workspace.run(job(input, filter, json!({})));
    run(csv(), "select(.mail != null)").assert_failed("InvalidSpec", "reads the field \"mail\"");
    assert_eq!(workspace.names("out"), [""; 0]);
    run(csv(), ". as $row | .id as [$x] ?// $x | 1 | $row.mail").assert_failed("InvalidSpec", "the field \"mail\"");
    run(csv(), "select(.total != null) | {id}").assert_failed("InvalidSpec", "though \"Total\" is");
    run(json!({"format": "csv", "columns": ["id"]}), "{email}").assert_failed("InvalidSpec", "\"email\"");
    run(json!({"pattern": "(?<all>.+)"}), ".al").assert_failed("InvalidSpec", "\"al\"");
    for (filter, lines) in [
        (".email", "null\n\"x\"\n"),
        (".mail?", "null\nnull\n"),
        (".total // .Total", "\"5\"\n\"6\"\n"),
        (r#"select(has("mail")) | .mail"#, ""),
    ] {
        assert_eq!(lines_of(&workspace, csv(), filter), lines, "{filter}");
    }
}

#[test]
fn a_filter_sees_only_its_files_own_columns_whatever_the_output() {
    let text = workspace(&[("a.csv", "id,name\n1,a\n"), ("b.csv", "id,email\n2,x\n")]);
    let typed = parquet_files("[dict(id=['1'], name=['a']), dict(id=['2'], email=['x'])]");
    for (workspace, input) in [(text, csv()), (typed, json!({"format": "parquet"}))] {
        assert_eq!(lines_of(&workspace, input.clone(), r#"select(has("email"))"#), "{\"id\":\"2\",\"email\":\"x\"}\n");
        for (mapper, csv, rows) in [
            (
                json!({"jq": r#"select(has("email"))"#}),
                "id,name,email\n2,,x\n",
                r#"{"id":"2","name":null,"email":"x"}"#,
            ),
            (json!({"grep": "email"}), "id,name,email\n2,,x\n", r#"{"id":"2","name":null,"email":"x"}"#),
            (json!({"jq": r#"select(has("name")) | del(.name)"#}), "id,email\n1,\n", r#"{"id":"1","email":null}"#),
            (json!({"jq": r#"select(.id == "1") | {to: .email}"#}), "to\n\"\"\n", r#"{"to":null}"#),
        ] {
            let spec =
                |format: &str| merged(job(input.clone(), "", json!({"format": format})), json!({"mapper": mapper}));
            workspace.run(spec("csv")).assert_succeeded();
            assert_eq!(str::from_utf8(&workspace.parts("out")).unwrap(), csv, "{mapper}");
            workspace.run(spec("parquet")).assert_succeeded();
            assert_eq!(rows_in(&workspace, "out", "parquet").trim_end(), rows, "{mapper}");
        }
    }
}
