//! Cells that spell numbers and dates as people write them.

use serde_json::json;

use super::filters::csv;
use super::{job, lines_of, workspace};

#[test]
fn a_comparison_that_a_cells_spelling_decides_is_refused() {
    for (cell, condition, what) in [
        ("1,200", r#".v > "500""#, "formatted numbers as text"),
        ("10,5", r#".v > "9,0""#, "formatted numbers as text"),
        ("1.200,50 €", r#".v < "9.5""#, "formatted numbers as text"),
        ("$10.00", r#"[.v, "$9.50"] | max"#, "formatted numbers as text"),
        ("12/31/2025", r#".v >= "01/01/2026""#, "dates as text"),
        ("31.12.2025 10:00", r#".v >= "2026-01-01""#, "dates as text"),
        ("10/Oct/2026:13:55:36", r#".v > "20/Sep/2026""#, "dates as text"),
        ("0", ".v", "takes it as a condition"),
        ("No", ".v", "takes it as a condition"),
        ("f", ".v | not", "takes it as a condition"),
        ("", ".id and .v", "takes it as a condition"),
        ("yes", ".v == true", "with a boolean"),
    ] {
        let workspace = workspace(&[("a.csv", &format!("id,v\n1,\"{cell}\"\n"))]);
        let filter = format!("select({condition})");
        workspace.run(job(csv(), &filter, json!({}))).assert_failed("InvalidSpec", what);
    }
}

#[test]
fn a_word_is_no_flag_where_the_column_has_a_type() {
    let workspace = workspace(&[("a.csv", "id,country\n1,NO\n")]);
    let row = "{\"id\":\"1\",\"country\":\"NO\"}\n";
    assert_eq!(lines_of(&workspace, csv(), "select(.id and .country != null)"), row);
    workspace.run(job(csv(), "", json!({"path": "typed", "format": "parquet"}))).assert_succeeded();
    assert_eq!(lines_of(&workspace, json!({"paths": ["typed"], "format": "parquet"}), "select(.country)"), row);
}

#[test]
fn one_whose_answer_is_right_stands_and_so_does_the_advice() {
    let workspace = workspace(&[("a.csv", "amt,p,day,paid,version\n\"1,200\",\"10,5\",12/31/2025,0,1.10.12\n")]);
    let conditions = [
        r#".amt > "1,100""#,
        r#".amt == "1,200""#,
        r#"(.amt | gsub(","; "") | tonumber) > 500"#,
        r#"(.p | sub(","; ".") | tonumber) > 9"#,
        r#"[.amt] < ["500"]"#,
        r#".day > "12/01/2025""#,
        r#"(.day | strptime("%m/%d/%Y") | strftime("%Y-%m-%d")) < "2026-01-01""#,
        r#"(.paid // "none") == "0""#,
        r#".version < "1.9.12""#,
    ];
    assert_eq!(lines_of(&workspace, csv(), &format!("[{}] | unique", conditions.join(", "))).trim(), "[true]");
}
