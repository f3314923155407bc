use regex::bytes::Regex;

use super::*;

#[test]
fn with_no_mapper_records_pass_through_and_are_counted() {
    let input = numbers(0..30_000);
    let ran = Case { records_per_block: 9000, ..Case::new(Value::Null, &*input) }.and_file("last\n").run();
    assert_eq!(ran.text(), input + "last\n");
    assert_eq!((ran.counters.input_records, ran.counters.output_records), (30_001, 30_001));
}

#[test]
fn delimited_records_come_out_as_lines() {
    for (mapper, expected) in [
        (Value::Null, "a\nb\nc\n"),
        (json!({"grep": "^a.b$|^c"}), "c\n"),
        (json!({"replace": {"pattern": "\n", "with": " "}}), "a b\nc\n"),
    ] {
        assert_eq!(Case { terminator: b"++", ..Case::new(mapper, "a\nb++c++") }.run().text(), expected);
    }
}

#[test]
fn a_limit_reaches_across_blocks_and_files() {
    for mapper in [Value::Null, json!({"grep": ""}), json!({"jq": "."}), json!({"command": ["cat"]})] {
        let case = Case::new(mapper, numbers(0..1500)).and_file(numbers(1500..3000)).and_file("unread\n");
        let ran = case.with("input.limit", 1700).run();
        assert_eq!(ran.text(), numbers(0..1700));
        assert_eq!(ran.counters.input_records, 1700);
    }
}

fn random_pattern(random: &mut fastrand::Rng, depth: u32) -> String {
    const ATOMS: [&str; 22] = [
        "a",
        "b",
        "é",
        " ",
        ".",
        "(?s:.)",
        r"\s",
        "[^a]",
        r"\n",
        r"\r",
        "^",
        "$",
        r"\A",
        r"\z",
        "(?m:^)",
        "(?m:$)",
        "(?mR:$)",
        "(?mR:^)",
        r"\b",
        r"\B",
        r"(?-u:\xff)",
        "(?i:A)",
    ];
    let choice = if depth == 0 { 0 } else { random.u8(0..5) };
    match choice {
        0 => random.choice(ATOMS).unwrap().into(),
        1 => format!("({}|{})", random_pattern(random, depth - 1), random_pattern(random, depth - 1)),
        2 => {
            format!("(?:{}){}", random_pattern(random, depth - 1), random.choice(["*", "+", "?", "{2}", "+?"]).unwrap())
        }
        _ => random_pattern(random, depth - 1) + &random_pattern(random, depth - 1),
    }
}

#[test]
fn searching_a_block_equals_matching_each_record() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces: [&[u8]; 8] = [b"a", b"b", b" ", b"\n", b"\n", b"\r", b"\xff", "é".as_bytes()];
    for _ in 0..400 {
        let pattern = random_pattern(&mut random, 3);
        let input: Vec<u8> = (0..120).flat_map(|_| random.choice(pieces).unwrap()).chain(b"\n").copied().collect();
        let regex = Regex::new(&pattern).unwrap();
        let lines = || input.split_inclusive(|byte| *byte == b'\n').map(|line| &line[..line.len() - 1]);
        let run = |mapper| Case { records_per_block: 7, ..Case::new(mapper, &*input) }.run().bytes;

        let kept: Vec<u8> =
            lines().filter(|line| regex.is_match(line)).flat_map(|line| [line, b"\n"].concat()).collect();
        assert_eq!(run(json!({"grep": pattern})), kept, "{pattern}");

        if lines().all(|line| regex.find_iter(line).all(|found| !found.is_empty())) {
            let replaced = lines().flat_map(|line| [&regex.replace_all(line, b"<$0>")[..], b"\n"].concat());
            let mapper = json!({"replace": {"pattern": pattern, "with": "<$0>"}});
            assert_eq!(run(mapper), replaced.collect::<Vec<_>>(), "{pattern}");
        }
    }
}

#[test]
fn replace_fills_in_groups_and_leaves_characters_whole() {
    for (pattern, with, input, expected) in [
        (r"\S+@\S+", "<email>", "to a@b.c and d@e\nnone\n", "to <email> and <email>\nnone\n"),
        (r"(?<user>\w+)@(x)?", "${2}$user-${1}0 $$ $(HOME) $", "é@y\n", "é-é0 $ $(HOME) $y\n"),
        ("x*", "-", "é\n\n", "-é-\n-\n"),
    ] {
        let ran = Case::new(json!({"replace": {"pattern": pattern, "with": with}}), input).run();
        assert_eq!(ran.text(), expected);
        assert_eq!(ran.counters.output_records, ran.counters.input_records);
    }
}

#[test]
fn a_bad_pattern_or_template_is_refused_with_its_place() {
    let refusal = |mapper| Case::new(mapper, "").refusal();
    assert!(refusal(json!({"grep": "ab(c"})).ends_with("unclosed group, at character 3"));
    assert!(refusal(json!({"grep": r"\w{9999}{999}"})).contains("size limit"));
    assert!(refusal(json!({"replace": {"pattern": "(?<=a)", "with": ""}})).contains("look-around"));
    assert!(refusal(json!({"replace": {"pattern": "(a)", "with": "$1x"}})).contains("names the group $1x"));
    assert!(refusal(json!({"replace": {"pattern": "a", "with": "US$5"}})).contains("$$ for a dollar sign"));
}

#[test]
fn several_threads_keep_the_order() {
    let input = numbers(0..20_000);
    for mapper in [json!({"grep": "7"}), json!({"replace": {"pattern": "1", "with": "one"}}), json!({"jq": "., -."})] {
        let case = Case::new(mapper, &*input).and_file("").and_file("17\n");
        let alone = case.run();
        let together = case.with("mapper.processes", 3).run();
        assert_eq!(together.text(), alone.text());
        assert_eq!(together.counters, alone.counters);
    }
}
