//! Random filters and records.
//!
//! A filter is a template whose holes, such as `#N`, are filled with other templates. Most holes get a filter of the
//! kind that they ask for, so that most filters have results. The others get any kind, and so test the errors.

use fastrand::Rng;

/// For each letter, the templates without holes and those with them. `¦` divides the templates.
const KINDS: &[(char, &str, &str)] = &[
    // Numbers.
    (
        'N',
        ".n ¦ .n ¦ .m ¦ .o.n ¦ 0 ¦ 1 ¦ 2 ¦ 3 ¦ -1 ¦ -2 ¦ 0.5 ¦ 2.50 ¦ -1.5 ¦ 1e2",
        "#N + #N ¦ #N - #N ¦ #N * #C ¦ #N / #N ¦ #N % #N ¦ -#N ¦ #N, #N ¦ #L | length ¦ #S | length ¦ #A | length
         ¦ #S | utf8bytelength ¦ #S | tonumber ¦ #N | tostring | tonumber ¦ #N | floor ¦ #N | ceil ¦ #N | round
         ¦ #N | trunc ¦ #N | fabs ¦ #N + 0 | abs ¦ #N | sqrt ¦ #N | significand ¦ #N | rint ¦ fmin(#N; #N) ¦ fmod(#N; #N)
         ¦ #L | map(numbers) | add ¦ add(#N) ¦ #S as $s | #S | index($s) ¦ #S as $s | #S | rindex($s) ¦ #L | index(#V)
         ¦ range(#C) ¦ range(#C; #C) ¦ range(#C; #C; #C) ¦ reduce #N as $x (#N; . + $x) ¦ #L | sort | bsearch(#V)
         ¦ foreach #N as $x (#N; . - $x) ¦ #C | until(. > 4; . + 2) ¦ #C | while(. < 4; . + 2) ¦ #T | mktime
         ¦ #N | fabs | todate | fromdate",
    ),
    // Small counts and indices.
    ('C', "0 ¦ 1 ¦ 1 ¦ 2 ¦ 2 ¦ 3 ¦ -1 ¦ -2 ¦ 1.5 ¦ (1, 2)", "0 ¦ 1 ¦ 2"),
    // Strings.
    (
        'S',
        r#".s ¦ .s ¦ .t ¦ .o.s ¦ "a" ¦ "b" ¦ "" ¦ ", " ¦ "é" ¦ "12" ¦ "a-b c""#,
        r##"#S + #S ¦ #S * #C ¦ "x\(#A)y" ¦ "\(#N)-\(#S)" ¦ #A | tostring ¦ #A | tojson ¦ #A | type ¦ #S | .[#C:#C]
         ¦ #S | .[#C:] ¦ #S | ascii_downcase ¦ #S | ascii_upcase ¦ #S | ltrimstr(#V) ¦ #S | rtrimstr(#V) ¦ #S | trim
         ¦ #S | trimstr(#V) ¦ #S | ltrim ¦ #S | rtrim ¦ #L | join(#V) ¦ #S | explode | implode ¦ #L | @csv ¦ #L | @tsv
         ¦ #A | @html ¦ #A | @uri ¦ #S | @uri | @urid ¦ #A | @sh ¦ #A | @base64 ¦ #S | @base64 | @base64d ¦ #A | @json
         ¦ @uri "a b\(#A)" ¦ @text "\(#A)" ¦ #S | sub(#R; #V) ¦ #S | gsub(#R; "-") ¦ #S | gsub(#R; "<\(.x)>"; #F)
         ¦ #S | sub(#R; "1", "2"; #F) ¦ #S | scan(#R) ¦ #S | splits(#R) ¦ #N | todate ¦ #O | keys[]
         ¦ #T | strftime("%a %e %b %Y %j %H:%M:%S")"##,
    ),
    ('R', r#""a" ¦ "[a-c]+" ¦ "\\d+" ¦ "(?<x>\\w)(b)?" ¦ ", *" ¦ "^." ¦ "\\s" ¦ "É|B" ¦ "(?<x>a)|-" ¦ ".$""#, r#""b""#),
    ('F', r#""g" ¦ "i" ¦ "gi" ¦ "x" ¦ "n" ¦ null"#, r#""""#),
    // Times, as arrays.
    ('T', r#"86400 | gmtime ¦ "2024-02-29T23:59:01Z" | strptime("%Y-%m-%dT%H:%M:%SZ")"#, "#N * 100000 | gmtime"),
    // Arrays.
    (
        'L',
        r#".l ¦ .l ¦ .rows ¦ .o.l ¦ [] ¦ [3, 1, 2] ¦ [[1, 2], [3]] ¦ ["b", "a"]"#,
        "[#A] ¦ [#A, #A] ¦ [#N, #S] ¦ #L + #L ¦ #L - #L ¦ #S / #S ¦ #L | map(#E) ¦ #L | map_values(#E) ¦ #L | sort
         ¦ #L | sort_by(#E) ¦ #L | group_by(#E) ¦ #L | unique ¦ #L | unique_by(#E) ¦ #L | reverse ¦ #L | flatten
         ¦ #L | flatten(#C) ¦ #L | .[#C:#C] ¦ #L | .[:#C] ¦ #L | transpose ¦ #L | indices(#V) ¦ #S | indices(#V)
         ¦ #L | del(.[#C]) ¦ #L | del(.[#C, #C]) ¦ #L | del(.[#C:#C]) ¦ #L | .[#C] = #V ¦ #L | .[#C:#C] = [#V]
         ¦ #L | .[] |= #E ¦ #L | .[:2] | combinations ¦ #O | keys ¦ #O | keys_unsorted ¦ #O | to_entries ¦ #S | explode
         ¦ #S | split(#V) ¦ #S | split(#R; #F) ¦ #S | [match(#R; #F)] ¦ #S | [scan(#R; #F)] ¦ path(#P) ¦ #A | [paths]
         ¦ #A | [paths(#E)] ¦ #A | [tostream] ¦ #A | [..] ¦ #T ¦ #A | [1 | truncate_stream([[0, 1], 2], [[0]])]",
    ),
    // Objects.
    (
        'O',
        r#". ¦ .o ¦ .o ¦ .rows[0] ¦ {} ¦ {n, s} ¦ {"b": 1, "a": {"c": 2}}"#,
        r#"{b: #A, a: #A} ¦ {#S: #A, n} ¦ {"k\(#N)": #A} ¦ {"\(#S)"} ¦ #A as $v | {$v, s} ¦ #O + #O ¦ #O * #O
         ¦ #O | map_values(#E)
         ¦ #O | with_entries(.value |= #E) ¦ #O | with_entries(select(.value | #E)) ¦ #O | to_entries | from_entries
         ¦ #L | from_entries ¦ #L | INDEX(#E) ¦ #S | capture(#R) ¦ #P = #A ¦ #P |= #E ¦ #P += #A ¦ #P -= #N ¦ #P *= #C
         ¦ #P /= #N ¦ #P %= #N ¦ #P //= #A ¦ del(#P) ¦ del(#P, #P) ¦ pick(#P) ¦ setpath(path(#P); #A) ¦ select(#B)
         ¦ delpaths([path(#P)]) ¦ #O | walk(#E) ¦ reduce #S as $k ({}; .[$k] += 1)"#,
    ),
    // Truths.
    (
        'B',
        "true ¦ false ¦ .x ¦ .n > 1 ¦ .s == .t",
        "#A == #A ¦ #A != #A ¦ #A < #A ¦ #N <= #N ¦ #S > #S ¦ #L >= #L ¦ #B and #B ¦ #B or #B ¦ #A | not ¦ #O | has(#V)
         ¦ #L | has(#C) ¦ #V | in({a: 1}) ¦ #A as $a | #A | contains($a) ¦ #L as $l | #L | inside($l) ¦ #S | test(#R)
         ¦ #S | test(#R; #F) ¦ #S | startswith(#V) ¦ #S | endswith(#V) ¦ #L | any ¦ #L | all ¦ #L | any(#E)
         ¦ #L | all(#E) ¦ any(#A; #E) ¦ all(#A; #E) ¦ isempty(#A) ¦ #A | IN(#V, #V) ¦ IN(#A; #A) ¦ #N | isnormal
         ¦ #N | isnan ¦ #A | tostring | toboolean",
    ),
    // Paths into the record.
    (
        'P',
        r#".n ¦ .s ¦ .x ¦ .o ¦ .o.n ¦ .l ¦ .l[] ¦ .l[0] ¦ .rows[].a ¦ .new ¦ .new.deep ¦ .new[1] ¦ .["t"] ¦ .o[]"#,
        "#P, #P ¦ .l[#C] ¦ .l[#C:#C] ¦ .rows[#C].b ¦ .[#S] ¦ #P | select(#E) ¦ #P | .[]? ¦ #P | .a? ¦ #P // #P
         ¦ .o | .. ¦ .. | numbers ¦ first(#P) ¦ last(#P) ¦ limit(#C; #P) ¦ if #B then #P else #P end ¦ #P | first
         ¦ #P | last ¦ getpath(path(#P)) ¦ try #P ¦ #A as $v | #P ¦ #P | #E ¦ empty ¦ nth(#C; #P) ¦ #P | recurse
         ¦ . as {$o} | $o ¦ . as {$o} | #P ¦ .l | . as [$a] | $a ¦ .l | . as [$a, $b] | $a ¦ #P | . as $v | $v",
    ),
    // Filters for an input of any type.
    (
        'E',
        ". ¦ type ¦ tostring ¦ length ¦ not ¦ .a? ¦ .a ¦ .[0]? ¦ .[]? ¦ numbers ¦ strings ¦ scalars ¦ values ¦ iterables
         ¦ empty ¦ [.] ¦ {a: .} ¦ tonumber? ¦ . == 1 ¦ . > 2 ¦ tojson",
        ". + #V ¦ . * 2 ¦ #E, #E ¦ #E | #E ¦ #E // #V ¦ select(#E) ¦ if #E then #E else #E end ¦ try #E catch type
         ¦ #E? ¦ #V ¦ [#E] ¦ . < #V ¦ error?",
    ),
    ('V', r#"null ¦ true ¦ 1 ¦ 2 ¦ "a" ¦ "a" ¦ "b" ¦ "," ¦ "" ¦ "n" ¦ "é" ¦ [1] ¦ {a: 1} ¦ ("a", "b")"#, r#""-""#),
    // Anything.
    (
        'A',
        ".n ¦ .s ¦ .l ¦ .o ¦ .x ¦ .x ¦ .missing ¦ null ¦ .l[] ¦ .x.a? ¦ .rows[].a",
        r#"#N ¦ #N ¦ #S ¦ #S ¦ #L ¦ #L ¦ #O ¦ #O ¦ #B ¦ #P ¦ #A | #E ¦ #O | #A ¦ select(#B) | #A ¦ #A, #A ¦ #A // #A
         ¦ #A + #A ¦ #A? ¦ try #A catch . ¦ try error(#A) catch . ¦ if #B then #A else #A end ¦ if #B then #A end
         ¦ if #B then #A elif #B then #A else #A end ¦ #L[#N] ¦ #O[#S] ¦ #A[]? ¦ #L | min ¦ #L | max ¦ #L | add
         ¦ #L | min_by(#E) ¦ #L | max_by(#E) ¦ #L | first ¦ #L | last ¦ #L | nth(#C) ¦ first(#A) ¦ last(#A)
         ¦ limit(#C; #A) ¦ skip(#C; #A) ¦ nth(#C; #A) ¦ getpath([#V, #V]) ¦ #A | tojson | fromjson ¦ fromstream(#A | tostream)
         ¦ #A as $v | [$v, #A] ¦ #L as [$a, $b] | {$b, $a} ¦ #O as {n: $n, $s, l: [$i]} | [$n, $s, $i]
         ¦ #A as [$a] ?// {$a} ?// $a | [$a] ¦ reduce #A as $x (#A; [., $x] | #E) ¦ foreach #A as $x (#V; #E; [$x, .])
         ¦ label $out | #A | if #E then ., break $out else . end ¦ def f: #A; f, f ¦ def f(g): [g, (.o | g)]; f(#A)
         ¦ def f($a; b): [$a, b]; f(#A; #A) ¦ [limit(3; repeat(#V))] ¦ #A | [limit(6; recurse(.[]?; . != 2))]"#,
    ),
];

pub(super) fn filter(random: &mut Rng) -> String {
    let (kind, depth) = (pick(random, "A ¦ A ¦ A ¦ N ¦ S ¦ L ¦ O ¦ O ¦ B"), random.u32(1..=3));
    of_kind(random, kind.chars().next().unwrap(), depth)
}

/// A filter that makes a row from a row.
pub(super) fn row_filter(random: &mut Rng) -> String {
    let templates = r#"{a: #N, s} ¦ {"\"\u007f": #S, b: #B} ¦ select(#B) | {n, a: #A} ¦ .o | {n: #N, s: #S} ¦ select(#B)
                       ¦ select(#B) | select(#B) | #S"#;
    let depth = random.u32(1..=3);
    fill(pick(random, templates), random, depth)
}

fn of_kind(random: &mut Rng, kind: char, depth: u32) -> String {
    let (_, leaves, templates) = KINDS.iter().find(|(letter, ..)| *letter == kind).unwrap();
    fill(pick(random, if depth == 0 { leaves } else { templates }), random, depth)
}

fn fill(template: &str, random: &mut Rng, depth: u32) -> String {
    let mut parts = template.split('#');
    let mut filter = parts.next().unwrap().to_owned();
    for part in parts {
        let asked = part.chars().next().unwrap();
        // A count stays small, so that no filter runs for long.
        let kind = if random.u8(..16) == 0 && "NSLOBP".contains(asked) { 'A' } else { asked };
        let depth = if random.u8(..4) == 0 || "CRFV".contains(kind) { 0 } else { depth - 1 };
        filter += &format!("({}){}", of_kind(random, kind, depth), &part[1..]);
    }
    filter
}

/// An object in which most fields have the type that the templates expect.
pub(super) fn record(random: &mut Rng) -> String {
    let inner = members(random, &[("n", 'N'), ("s", 'S'), ("l", 'L'), ("a", 'A')]);
    let rows: Vec<_> =
        (0..random.u8(..4)).map(|_| format!("{{{}}}", members(random, &[("b", 'S'), ("a", 'N')]))).collect();
    let outer = members(random, &[("n", 'N'), ("m", 'N'), ("s", 'S'), ("t", 'S'), ("l", 'L'), ("x", 'A')]);
    format!(r#"{{"o": {{{inner}}}, {outer},"rows":[{}]}}"#, rows.join(","))
}

fn members(random: &mut Rng, names: &[(&str, char)]) -> String {
    let mut members: Vec<_> =
        names.iter().map(|(name, kind)| format!(r#""{name}":{}"#, value(random, *kind, 2))).collect();
    random.shuffle(&mut members);
    if random.u8(..8) == 0 {
        members.pop();
    }
    members.join(",")
}

fn value(random: &mut Rng, kind: char, depth: u32) -> String {
    let any = |random: &mut Rng| value(random, 'A', depth.saturating_sub(1));
    match if kind == 'A' || random.u8(..12) == 0 {
        random.choice(['N', 'N', 'S', 'S', 'L', 'O', 'B']).unwrap()
    } else {
        kind
    } {
        'N' => pick(random, "0 ¦ 1 ¦ 1 ¦ 2 ¦ 3 ¦ 7 ¦ -1 ¦ -4 ¦ 0.1 ¦ 2.5 ¦ 1.10 ¦ -0.75 ¦ 3.0 ¦ 1E2 ¦ 255").into(),
        'S' => pick(
            random,
            r#""" ¦ "a" ¦ "abab" ¦ "a, b,c" ¦ "Élan é" ¦ " B\t" ¦ "12" ¦ "-3.50" ¦ "1,234" ¦ "n" ¦ "true" ¦ "a\"<'\\\n"
               ¦ "\ud83d\ude00b" ¦ "2024-01-05" ¦ "\u007f\u0001""#,
        )
        .into(),
        'L' if depth > 0 => format!("[{}]", (0..random.u8(..5)).map(|_| any(random)).collect::<Vec<_>>().join(", ")),
        'O' if depth > 0 => format!(r#"{{"key":{},"a":{}}}"#, any(random), any(random)),
        _ => pick(random, "null ¦ true ¦ false ¦ [] ¦ {}").into(),
    }
}

fn pick<'t>(random: &mut Rng, choices: &'t str) -> &'t str {
    random.choice(choices.split('¦').collect::<Vec<_>>()).unwrap().trim()
}
