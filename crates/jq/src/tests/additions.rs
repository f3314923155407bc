//! Digests and ISO 8601 times, which the jq program lacks.

use super::{assert_fails, assert_gives};

/// On the whole record, on a field, within a flat object, and within a generator.
#[track_caller]
fn assert_makes(function: &str, text: &str, expected: &str) {
    let record = format!(r#"{{"a":"{text}","b":1}}"#);
    assert_gives(function, &format!(r#""{text}""#), expected);
    assert_gives(&format!(".a | {function}"), &record, expected);
    assert_gives(&format!("{{a: (.a | {function})}}"), &record, &format!(r#"{{"a":{expected}}}"#));
    assert_gives(&format!("[.[] | strings | {function}]"), &record, &format!("[{expected}]"));
}

#[test]
fn digests_are_those_of_the_standards_and_of_utf8() {
    for (function, text, digest) in [
        ("sha256", "", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
        ("sha256", "abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        (
            "sha256",
            "abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq",
            "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1",
        ),
        ("sha256", "é😀", "1184d1f608158eea09d297565575892231550c403aaa913008d867a97cfd5c76"),
        ("md5", "", "d41d8cd98f00b204e9800998ecf8427e"),
        ("md5", "abc", "900150983cd24fb0d6963f7d28e17f72"),
        ("md5", "message digest", "f96b697d7cb7938d525a2f31aaf161d0"),
        ("md5", "é😀", "62b3afe3b01f6f80152b567d9b216cde"),
        ("md5", r"\u00e9\n", "88df14e6957d2adb8ae54d0269f546ab"),
    ] {
        assert_makes(function, text, &format!(r#""{digest}""#));
    }
}

#[test]
fn a_time_keeps_its_fraction_and_loses_its_offset() {
    for (text, seconds) in [
        ("1970-01-01T00:00:00Z", "0"),
        ("2024-02-29T23:59:01Z", "1709251141"),
        ("2024-02-29T23:59:01.120+05:30", "1709231341.12"),
        ("2024-02-29 23:59:01.000001-08", "1709279941.000001"),
        ("20240229T235901,5-0330", "1709263741.5"),
        ("2024-02-29T23:59+01:00", "1709247540"),
        ("2024-02-29T23:59:01.000Z", "1709251141"),
        ("1969-12-31T23:59:59.75Z", "-0.25"),
        ("1969-12-31T23:59:58.25+00:00", "-1.75"),
        ("0001-01-01T00:00:00Z", "-62135596800"),
        ("9999-12-31T23:59:59.999999Z", "253402300799.999999"),
        ("2024-02-29T23:59:01.123456789Z", "1709251141.123456789"),
        ("2024-02-29 23:59:01 UTC", "1709251141"),
    ] {
        assert_makes("parse_iso8601", text, seconds);
    }
    assert_gives("parse_iso8601 | todate", r#""2024-03-01T01:00:00.5+02:00""#, r#""2024-02-29T23:00:00Z""#);
    let close = r#"["2024-03-01T00:00:00.000000001Z", "2024-03-01T01:00:00.000000002+01:00"]"#;
    assert_gives("map(parse_iso8601) | .[0] < .[1]", close, "true");
}

#[test]
fn what_is_no_string_or_no_moment_is_an_error() {
    for function in ["sha256", "md5", "parse_iso8601"] {
        for value in ["null", "1", "[]", "{}", "true"] {
            assert_fails(function, value, &format!("{function} input must be a string"));
            assert_gives(&format!("{function}?"), value, "");
        }
    }
    for text in [r#""2024-03-01T10:00:00""#, r#""2024-03-01""#] {
        assert_fails("parse_iso8601", text, "has no offset");
    }
    for text in [
        r#""""#,
        r#""2023-02-29T00:00:00Z""#,
        r#""2024-03-01T00:00+25:00""#,
        r#""2024-03-01T10:00:00Z x""#,
        r#""1709251200""#,
    ] {
        assert_fails("parse_iso8601", text, "is not an ISO 8601 time");
    }
    for text in [r#""2024-03-01T10:00:00.5Z""#, r#""2024-03-01T10:00:00+01:00""#] {
        assert_fails("fromdate", text, "use parse_iso8601");
    }
}

#[test]
fn a_filter_may_define_the_same_names() {
    for name in ["sha256", "md5", "parse_iso8601"] {
        assert_gives(&format!("def {name}: length; {{a: (.a | {name})}}"), r#"{"a":"abc"}"#, r#"{"a":3}"#);
    }
}
