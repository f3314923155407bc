//! `separator: auto`, `quote`, `escape` and `comment`, and the files that can be read in two ways.

use proptest::prelude::*;

use super::csv::{CLEAN, csv};
use super::*;
use crate::{CsvLayout, CsvScan, inspect_csv, scan_csv};

fn auto(text: &str) -> Input {
    csv(text, json!({}))
}

fn with(text: &str, settings: Value) -> Input {
    csv(text, json!({"csv": settings}))
}

#[track_caller]
fn assert_refused_at_any_cut(text: &str, part: &str) {
    auto(text).assert_refused(part);
    (1..=text.len() as u64).for_each(|split_size| auto(text).assert_cut(split_size, 1));
}

fn layout(input: &Input) -> CsvLayout {
    inspect_csv(&input.options(1 << 40).unwrap(), input.name, &input.bytes).unwrap()
}

#[test]
fn a_plain_file_gives_its_rows_however_it_was_saved() {
    for separator in [",", ";", "\t", "|", ", ", "; "] {
        let mark = &separator[..1];
        let (named, padded) = (format!("sep={mark}\n"), format!("Sales{mark}\n{mark}\n"));
        let both = format!("{named}Sales\n");
        for top in ["", &named, "Sales\n", "Sales\nMarch 2026\n\n", &padded, &both] {
            for (bom, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
                let table = "id,name\n1,\"Zoë\"\n2,b\n".replace(',', separator);
                let input = auto(&format!("{bom}{top}{table}").replace('\n', line_end));
                assert_eq!(input.texts(), CLEAN, "{input:?}");
                [1, 3, 11].into_iter().for_each(|split_size| input.assert_cut(split_size, 7));
            }
        }
    }
}

#[test]
fn marks_inside_cells_do_not_mislead_the_choice() {
    for (text, row) in [
        ("name;price\na;1,5\n", r#"{"name":"a","price":"1,5"}"#),
        ("a, b, c, d\n1,\"x, y\",, 2\n", r#"{"a":"1","b":"x, y","c":"","d":"2"}"#),
        ("Sales, March\nid;name\n1;a\n", r#"{"id":"1","name":"a"}"#),
        ("Sales, March\nid;price\n1;1,5\n", r#"{"id":"1","price":"1,5"}"#),
        ("id,tags\n1,a;b;c\n", r#"{"id":"1","tags":"a;b;c"}"#),
        ("id\tnote\n1\t\"a, b\"\n", r#"{"id":"1","note":"a, b"}"#),
        ("id,note\n1, a\n", r#"{"id":"1","note":" a"}"#),
        ("id, note\n1,a\n", r#"{"id":"1"," note":"a"}"#),
        ("name\nZoë\n", r#"{"name":"Zoë"}"#),
        ("sep=:\na:b,c\n1:2,3\n", r#"{"a":"1","b,c":"2,3"}"#),
    ] {
        auto(text).assert_at_any_cut(&[row]);
    }
    csv("id, name\n1, a\n", json!({"csv": {"separator": ","}})).assert_at_any_cut(&[r#"{"id":"1"," name":" a"}"#]);
    csv("1;a\n", json!({"csv": {"header": false}})).assert_at_any_cut(&[r#"{"column1":"1","column2":"a"}"#]);
    csv("1;Zoë\n2;b\n", json!({"csv": {"header": false}, "columns": ["id", "name"]})).assert_at_any_cut(&CLEAN);
    csv("Sales\nname;x;id\nZoë;;1\nb;;2\n", json!({"columns": ["id", "name"]})).assert_at_any_cut(&CLEAN);
}

#[test]
fn two_separators_that_fit_alike_are_an_error() {
    for text in ["a;b|c\n1;2|3\n4;5|6\n", "name;price, EUR\na;1,5\n", "a;b\tc\n1;2\t3\n"] {
        auto(text).assert_refused("`csv.separator: \";\"`");
        assert!(matches!(layout(&auto(text)), CsvLayout::Ambiguous(_)), "{text}");
    }
    let chosen = csv("a;b|c\n1;2|3\n", json!({"csv": {"separator": ";"}}));
    chosen.assert_at_any_cut(&[r#"{"a":"1","b|c":"2|3"}"#]);
}

#[test]
fn planning_is_told_the_choice_and_reads_only_the_start() {
    let found = |text: &str| CsvLayout::Found(text.into());
    assert_eq!(layout(&auto("a\tb\n1\t2\n")), found(r#""\t""#));
    let titled = found(r#""," and the space after it, passing over 2 rows at the top"#);
    assert_eq!(layout(&auto("Sales\n\na, b\n1, 2\n")), titled);
    assert_eq!(layout(&auto(&"x".repeat(5 << 20))), CsvLayout::Unknown);
    assert!(matches!(layout(&auto("a,a\n1,2\n")), CsvLayout::Unreadable(_)));
}

#[test]
fn the_quote_can_be_another_character_or_none() {
    let text = "id\tsize\n1\t\"big\n2\t5\"\n";
    assert_refused_at_any_cut(text, "`csv.quote: \"\"`");
    assert_refused_at_any_cut(&text.replace('\t', "|"), "`csv.trustQuotes: true`");
    with(text, json!({"trustQuotes": true})).assert_at_any_cut(&[r#"{"id":"1","size":"big\n2\t5"}"#]);
    auto("id\tsize\n1\t\"big\" one\n2\t\"small\n").assert_refused("`csv.quote: \"\"`");
    let unquoted = csv(text, json!({"csv": {"quote": ""}}));
    unquoted.assert_at_any_cut(&[r#"{"id":"1","size":"\"big"}"#, r#"{"id":"2","size":"5\""}"#]);
    assert!(unquoted.warnings().is_empty() && !unquoted.options(1).unwrap().needs_scan());
    csv("a,b\n'it''s,\n\"',\"\n", json!({"csv": {"quote": "'"}})).assert_at_any_cut(&[r#"{"a":"it's,\n\"","b":"\""}"#]);
}

#[test]
fn an_escape_makes_a_mark_ordinary_and_is_kept_before_anything_else() {
    let text = "a,b\n\"say \\\"hi\\\", ok\",c:\\temp\\\\\nx\\,y\\\nz,\"\"\"\"\n";
    let rows = [r#"{"a":"say \"hi\", ok","b":"c:\\temp\\"}"#, r#"{"a":"x,y\nz","b":"\""}"#];
    csv(text, json!({"csv": {"escape": "\\"}})).assert_at_any_cut(&rows);
    let unescaped = auto("a,b\n1,2\n\"say \\\"hi\\\", ok\",3\n").whole().unwrap();
    assert!(unescaped[1].error.as_ref().unwrap().contains("`csv.escape`"));
}

#[test]
fn comments_are_passed_over_on_request_and_named_otherwise() {
    let text = "# made by x, on \"y\nid;name\n1;Zoë\n#3;\"c\n2;b\n# end";
    csv(text, json!({"csv": {"comment": "#"}})).assert_at_any_cut(&CLEAN);
    let quoted = csv("a,b\n\"#1\",\"x\n#y\"\n", json!({"csv": {"comment": "#"}}));
    quoted.assert_at_any_cut(&[r##"{"a":"#1","b":"x\n#y"}"##]);
    for table in ["id,name\n1,a\n", "name,city\nAnn,Rome\n", "id,name,x\n1,a,b\n"] {
        auto(&format!("# made by x, on y\n{table}")).assert_refused("`csv.comment: \"#\"`");
    }
    auto("# made by x\nid,name\n1,Zoë\n2,b\n").assert_at_any_cut(&CLEAN);
    for (text, row) in [("#a,b\nx,y\n", r##"{"#a":"x","b":"y"}"##), ("a,b\n# x,y\n", r##"{"a":"# x","b":"y"}"##)] {
        assert_refused_at_any_cut(text, "`csv.comment: \"\"`");
        with(text, json!({"comment": ""})).assert_at_any_cut(&[row]);
    }
    assert!(auto("a,b\n1,2\n# end\n").whole().unwrap()[1].error.as_ref().unwrap().contains("`csv.comment"));
    let commented = |text| csv(text, json!({"csv": {"comment": "#"}}));
    commented("a,b\n1,2\n#ff0000,red\n").assert_warned("PossibleRecord", "offset 8");
    assert_eq!(commented("#a,b\na,b\n1,2\n# x, y\n#end\n").warnings(), [""; 0]);
    auto("#,name\n1,a\n").assert_at_any_cut(&[r##"{"#":"1","name":"a"}"##]);
}

#[test]
fn one_character_cannot_have_two_uses() {
    for settings in [json!({"separator": "#", "comment": "#"}), json!({"quote": "'", "comment": "'"})] {
        let error = csv("", json!({"csv": settings})).whole().unwrap_err();
        assert!(error.reason == Reason::InvalidSpec && error.message.contains("csv.comment"), "{error}");
    }
}

#[test]
fn a_row_that_may_be_no_record_is_refused_until_a_setting_says_what_it_is() {
    for (text, setting, extra) in [
        ("id,name\n1,Zoë\nid,name\n2,b\n", "repeatedHeader", r#"{"id":"id","name":"name"}"#),
        ("id,name\nno.,\n1,Zoë\n2,b\n", "unitsRow", r#"{"id":"no.","name":""}"#),
        ("id,name\r\n1,Zoë\r\n2,b\r\n\"TOTAL:\",3\r\n,\r\n\r\n", "totalsRow", r#"{"id":"TOTAL:","name":"3"}"#),
    ] {
        assert_refused_at_any_cut(text, &format!("`csv.{setting}: Skip`"));
        with(text, json!({setting: "Skip"})).assert_at_any_cut(&CLEAN);
        let mut kept = with(text, json!({setting: "Keep"})).texts();
        kept.remove(kept.iter().position(|row| row == extra).unwrap());
        assert_eq!(kept, CLEAN);
    }
    assert_refused_at_any_cut("a,b\n1,2\n\u{feff}a,b\n", "offset 8 repeats the header");
    assert_refused_at_any_cut("Sales,March\nid,name\n1,a\n2,b\n", "`csv.skipRows`");
    assert_refused_at_any_cut("id,n\n1,a\n\"id\",\"n\"\n2,b\n", "offset 9 repeats the header");
    assert_refused_at_any_cut("region,rate\nNorth,3.5\nSouth,2.5\nTotal,2.99\n", "`csv.totalsRow: Skip`");
    with("a,b\n", json!({"skipRows": 2})).assert_refused("`csv.skipRows`");
}

#[test]
fn a_header_that_may_be_a_record_is_refused_until_a_setting_says_what_it_is() {
    for text in [
        "Ann,30\nBob,25\n",
        "Ann,2026-01-31\nBob,2026-02-01\n",
        "Ann;-1,5\nBob;2\nEve;3\n",
        "7\n",
        "2020,2021\n2022,2023\n",
        "Alice,2019,2020\nBob,2015,2018\nCy,2001,2007\n",
        "Widget,$5.00,10%\nGadget,$6.00,12%\n",
        "fe3a,5\n1b2c,6\n9c0d,7\n",
        "SW1A,5\n10115,6\n75001,7\n",
        "Rent,2020\nFood,300\nFuel,80\n",
        "US,300,320,340\nUK,60,62,65\nFR,59,61,64\n",
        "Ann,NA,3\nBob,1,4\nEve,2,5\n",
    ] {
        assert_refused_at_any_cut(text, "`csv.header: false`");
    }
    with("a,30\nb,25\n", json!({"trustHeader": true})).assert_at_any_cut(&[r#"{"a":"b","30":"25"}"#]);
    csv("a,30\nb,25\n", json!({"columns": ["30"]})).assert_at_any_cut(&[r#"{"30":"25"}"#]);

    let text = "name\nDoe,John\nRoe,Jane\n";
    assert_refused_at_any_cut(text, "add 1 to `csv.skipRows`");
    with(text, json!({"skipRows": 1})).assert_at_any_cut(&[r#"{"Doe":"Roe","John":"Jane"}"#]);
    let one_column = with(text, json!({"trustHeader": true, "separator": "\t"}));
    one_column.assert_at_any_cut(&[r#"{"name":"Doe,John"}"#, r#"{"name":"Roe,Jane"}"#]);
    assert_refused_at_any_cut("day ip\n2026-03-01\tx\n2026-03-02\ty\n", "`csv.header: false`");
}

#[test]
fn a_first_row_of_text_that_is_like_the_rows_below_it_is_refused() {
    for (text, sign) in [
        ("Ann,Paris\nBob,Rome\nEve,Paris\n", "comes again"),
        ("Ann,US\nBob,US\n", "comes again"),
        ("comment,Ann\nlike,Bob\ncomment,Eve\ncomment,Joe\n", "comes again"),
        ("Ann,ann@example.com\nBob,bob@example.org\nEve,\n", "an e-mail address"),
        ("ann@example.com\n", "an e-mail address"),
        ("https://example.com/my_file\nhttps://example.com/b\n", "a URL"),
        ("/srv/a.jpg;cat\n/srv/b.jpg;dog\n", "a path"),
        ("f47ac10b-58cc-4372-a567-0e02b2c3d479,Ann\nc9bf9e57-1685-4c89-bafb-ff5af830be8a,Bob\n", "a UUID"),
        ("SKU-1001,Chair\nSKU-1002,Desk\n", "a code"),
        ("good\tIt came on time.\nbad\tThe box was torn open.\n", "a sentence"),
    ] {
        assert_refused_at_any_cut(text, sign);
        auto(text).assert_refused("`csv.header: false`");
        assert_eq!(with(text, json!({"header": false})).texts().len(), text.lines().count());
        assert_eq!(with(text, json!({"trustHeader": true})).texts().len(), text.lines().count() - 1);
    }
}

#[test]
fn an_ordinary_header_above_text_is_taken() {
    for (text, name) in [
        ("Vorname,Ort\nAnn,Paris\nBob,Paris\n", "Ort"),
        ("name,type\nid,int\nname,string\n", "type"),
        ("key,English\nlanguage,English\nyes,Yes\n", "English"),
        ("who,Tea,Coffee\nAnn,Tea,\nBob,,Coffee\n", "Tea"),
        ("Kontakt,Seite\nann@example.com,Seite\nbob@example.com,Buch\n", "Seite"),
        ("who,How did you like it?\nAnn,It came on time.\nBob,It was too late.\n", "How did you like it?"),
        ("x,y\nx,z\ny,y\n", "y"),
        ("col1,col2\nval1,val2\nval3,val4\n", "col2"),
        ("from,https://example.com/a\nAnn,yes\nBob,no\n", "from"),
    ] {
        let rows = auto(text).texts();
        assert!(rows.len() == 2 && rows[0].contains(&format!("{name:?}:")), "{rows:?}");
    }
}

#[test]
fn a_header_or_a_record_is_not_taken_for_a_title() {
    for top in ["address\nBerlin\nParis\n", "address\n"] {
        assert_refused_at_any_cut(&format!("{top}Main St, Springfield\nElm St, 12\nOak St, 14\n"), "has one column");
    }
    for (text, row) in [("id,,\nAl,x,y\nBo,z,w\n", ["Al", "x", "y"]), ("id,,\n1,a,5\n2,b,6\n", ["1", "a", "5"])] {
        assert_refused_at_any_cut(text, "a header that lacks names");
        assert!(!auto(text).whole().unwrap_err().message.contains("trustHeader"));
        let named = csv(text, json!({"csv": {"skipRows": 1, "header": false}, "columns": ["id", "a", "b"]}));
        assert_eq!(named.texts()[0], json!({"id": row[0], "a": row[1], "b": row[2]}).to_string());
    }
}

#[test]
fn a_file_that_another_separator_also_divides_is_refused_until_one_is_set() {
    for (text, other, by_comma, by_other) in [
        ("a,b|c\nx,y|z\n", "|", r#"{"a":"x","b|c":"y|z"}"#, r#"{"a,b":"x,y","c":"z"}"#),
        ("id name\n1 a\n", " ", r#"{"id name":"1 a"}"#, r#"{"id":"1","name":"a"}"#),
        ("a b c\nx y z\n", " ", r#"{"a b c":"x y z"}"#, r#"{"a":"x","b":"y","c":"z"}"#),
    ] {
        assert_refused_at_any_cut(text, &format!("`csv.separator: {other:?}`"));
        with(text, json!({"separator": ","})).assert_at_any_cut(&[by_comma]);
        with(text, json!({"separator": other})).assert_at_any_cut(&[by_other]);
    }
    auto("Sales\nid;name\n1;a\n2;b\nEnd\n").assert_refused("`csv.skipRows`");
}

#[test]
fn a_fields_line_names_the_columns_of_a_w3c_log() {
    for separator in ["\t", " "] {
        let top = "#Version: 1.0\r\n#Fields: id name\r\n#Date: today\r\n";
        let text = format!("{top}1{separator}Zoë\r\n{top}2{separator}b\r\n");
        for settings in [json!({}), json!({"comment": "#"}), json!({"separator": separator})] {
            with(&text, settings).assert_at_any_cut(&CLEAN);
        }
        assert_refused_at_any_cut(&format!("{text}#Fields: name id\n"), "names other columns");
    }
}

#[test]
fn what_is_plainly_a_table_is_read_with_no_warning() {
    for (text, first) in [
        ("a,b\ntotal,1\ntotally,2\n", r#"{"a":"total","b":"1"}"#),
        ("firm,land\nBP,UK\nTotal,France\n", r#"{"firm":"BP","land":"UK"}"#),
        ("a,b\nAnn,n/a\nBob,1\nEve,2\n", r#"{"a":"Ann","b":"n/a"}"#),
        ("land,2020,2021\nDE,1,2\n", r#"{"land":"DE","2020":"1","2021":"2"}"#),
        ("land,1990,2000,2015\nDE,1.5,2,3\n", r#"{"land":"DE","1990":"1.5","2000":"2","2015":"3"}"#),
        ("host,200,404,500\na,10,2,0\nb,11,3,1\n", r#"{"host":"a","200":"10","404":"2","500":"0"}"#),
        ("region,2020-01-31\nNY,100\n", r#"{"region":"NY","2020-01-31":"100"}"#),
        ("id,2020\n1,83\n2,67\n", r#"{"id":"1","2020":"83"}"#),
        ("product,price\nCrest,3.5\nElmex,4\nTotal,2.99\n", r#"{"product":"Crest","price":"3.5"}"#),
        ("id,2024\nx,yes\n", r#"{"id":"x","2024":"yes"}"#),
        ("full name\nAnn Lee\nBob Ray\n", r#"{"full name":"Ann Lee"}"#),
        ("Staff\n\nname,city\nAnn,Rome\n", r#"{"name":"Ann","city":"Rome"}"#),
        ("#chrom,start\nX,1\n", r##"{"#chrom":"X","start":"1"}"##),
        ("a,b\n1,2\n\n3,4\n,\n", r#"{"a":"1","b":"2"}"#),
        ("a\tb\n\"x\ny\"\t\"1\t2\"\n", r#"{"a":"x\ny","b":"1\t2"}"#),
    ] {
        assert_eq!(auto(text).texts()[0], first);
        assert_eq!(auto(text).warnings(), [""; 0], "{text}");
    }
}

#[test]
fn a_choice_that_loses_no_value_is_announced() {
    auto("a,b\n1,2\n,\n3,4\n").assert_warned("EmptyRows", "offset 8");
    auto("a,b \n1,2\n").assert_warned("SpaceInName", "column 2");
}

#[test]
fn a_table_between_a_title_and_a_footer_gets_the_setting_named() {
    let items = auto("Sales\nid,name\n1,a\nEnd\n").whole().unwrap();
    assert!(items[0].error.as_ref().unwrap().contains("`csv.skipRows`"));
}

#[test]
fn a_written_name_keeps_its_leading_space() {
    let row = r#"{"a":"1"," b":" 2"}"#;
    let written = part("lines", json!({"format": "csv"}), |to| to.write_lines(format!("{row}\n").as_bytes()));
    csv(written.unwrap(), json!({})).assert_at_any_cut(&[row]);
}

#[test]
fn a_scan_of_the_usual_dialect_is_stored_as_earlier_releases_store_it() {
    let input = auto("a,b\n1,\"2\"\n");
    let scan = scan_csv(&input.options(100).unwrap(), input.name, Arc::new(input.bytes.clone()), 0..8).unwrap();
    let stored = json!(["Quoted", "Quoted", "Quoted", "Quoted", "Quoted", "Bare", "Quoted"]);
    assert_eq!(json!(scan), stored);
    assert_eq!(serde_json::from_value::<CsvScan>(stored).unwrap(), scan);
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_dialect_at_any_cut_equals_one_sequential_read(
        head in prop::sample::select(vec![
            "", "a,b\n", "a;b\n", "a, b\n", "#Fields: a b\n", "sep=;\r\n", "Title\n\na\tb\n", "\u{feff}#'\"\na,b\n",
        ]),
        pieces in prop::collection::vec(prop::sample::select(vec![
            "\n", "\r", "\r\n", ",", ", ", ";", "\t", " ", "\"", "'", "\\", "#", "\n#", "x", "1,2\n", "1, \"2\"\n", "1;2\n",
            "Total,3", "a,b\n",
            "a cell that is longer than the sixty-four bytes which the parser looks at together",
        ]), 0..25),
        quote in prop::sample::select(vec!["\"", "\"", "'", ""]),
        extra_row in prop::option::of(Just("Skip")),
        (escape, comment) in (prop::option::of(Just("\\")), prop::option::of(Just("#"))),
        (header, skip_rows, multiline) in (prop::bool::weighted(0.8), prop_oneof![3 => Just(0), 1 => Just(1)], prop::bool::weighted(0.8)),
        (limit, split_size, block_size) in (prop_oneof![1..10, Just(1000)], 1..30_u64, 1..100_usize),
    ) {
        let layout = json!({
            "quote": quote, "escape": escape, "comment": comment, "totalsRow": extra_row,
            "repeatedHeader": extra_row.filter(|_| header), "unitsRow": extra_row.filter(|_| header),
            "header": header, "skipRows": skip_rows, "multiline": multiline,
        });
        let input = csv(format!("{head}{}", pieces.concat()), json!({"csv": layout, "maxRecordSize": limit}));
        input.assert_cut(split_size, block_size);
    }

    #[test]
    fn a_file_that_the_comma_reads_whole_is_read_alike_by_auto_or_refused(
        pieces in prop::collection::vec(prop::sample::select(vec!["\n", "\n", ",", ",", ";", "\t", "|", "\"", "x", "y"]), 0..30),
        header in any::<bool>(),
    ) {
        let read = |separator| csv(pieces.concat(), json!({"csv": {"separator": separator, "header": header}})).whole();
        if let Ok(by_comma) = read(",") && by_comma.iter().all(|item| item.error.is_none()) {
            match read("auto") {
                Ok(by_auto) => prop_assert_eq!(by_auto, by_comma),
                Err(error) => prop_assert!(error.message.contains("`csv.separator: \",\"`"), "{}", error),
            }
        }
    }
}
