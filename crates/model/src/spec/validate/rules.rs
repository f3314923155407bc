//! The rules that span fields. A setting that cannot apply is refused, unless it holds its default.

use super::Condition::{self, Any, Below, Differ, Entry, Is, Like, Set};
use super::condition::Which;
use super::mappers::{
    self, any, converts_files, last, makes_own_rows, makes_records, may_choose, names_a_mapper, python,
    rules_of_each_mapper, runs_per_file,
};
use super::rule::{BOTH_VALUES, Rule, exactly_one, has_both_values, only, reads, reads_columns, refuse, size, writes};

pub fn rules() -> Vec<Rule> {
    let mappers = [rules_of_each_mapper(), mappers::rules()].concat();
    let mut rules = [input(), custom(), mappers, output(), incremental(), job(), addresses(), pod_template()].concat();
    rules.extend(cluster_only().into_iter().map(|rule| Rule { cluster_only: true, ..rule }));
    rules
}

/// For a MapJob, and not for the template of a CronMapJob.
pub fn rules_outside_schedules() -> Vec<Rule> {
    let time = r"\{time(-[^{}]*:|[:}])";
    let message = "holds {time:...}, which only a CronMapJob fills in; write the time out";
    let lists = ["input.files.paths", "input.files.exclude"].map(|list| (list, Any(list, Like("", time).into())));
    let paths = ["output.files.path", "badRecords.path"].map(|path| (path, Like(path, time)));
    lists.into_iter().chain(paths).map(|(field, fault)| refuse(field, fault, message)).collect()
}

fn separator(field: &'static str) -> Rule {
    let fault = Like(field, r#"[\x00"\r\n]|[^\x00-\x7f]"#);
    refuse(field, fault, "must be one ASCII character other than a quote or a line end")
}

fn mark(field: &'static str) -> Rule {
    refuse(field, Like(field, "[^!-~]"), "must be one visible ASCII character")
}

/// Stored jobs of every format hold the separator `,`, which was the default when they were made.
fn sets_csv_input() -> Condition {
    let separator = Set("input.files.csv.separator") & !Is("input.files.csv.separator", ",".into());
    let others = [
        "input.files.csv.quote",
        "input.files.csv.escape",
        "input.files.csv.comment",
        "input.files.csv.header",
        "input.files.csv.skipRows",
        "input.files.csv.multiline",
        "input.files.csv.keepEmptyRows",
        "input.files.csv.nullValues",
        "input.files.csv.trustHeader",
        "input.files.csv.trustQuotes",
        "input.files.csv.repeatedHeader",
        "input.files.csv.unitsRow",
        "input.files.csv.totalsRow",
    ];
    others.into_iter().fold(separator, |any, field| any | Set(field))
}

fn input() -> Vec<Rule> {
    let reads_rows = || reads_columns() | reads("json") | reads("jsonl");
    let of_rows = "applies to formats csv, parquet, json and jsonl, and to lines with a pattern";
    let text = || !reads("parquet") & !reads("file");
    let rows_per_split = || Set("input.database.rowsPerSplit");
    let asks_for_splits = (Set("input.database.splits") & !Is("input.database.splits", 1.into()))
        | (rows_per_split() & !Is("input.database.rowsPerSplit", 1_000_000.into()));
    let [files, table, custom] = ["input.files", "input.database", "input.custom"].map(|path| move || Set(path));
    let has_no_input = !files() & !table() & !custom();
    let has_two_inputs = (files() & (table() | custom())) | (table() & custom());
    vec![
        refuse("input", has_no_input | has_two_inputs, "set exactly one of files, database and custom"),
        only("input.files.members", Is("input.files.archives", true.into()), "needs `archives: true`"),
        only("input.files.delimiter", reads("lines"), "applies to format lines only; for csv, set csv.separator"),
        only(
            "input.files.loneCr",
            reads("lines") & !Set("input.files.delimiter"),
            "applies only to format lines with no delimiter",
        ),
        only("input.files.pattern", reads("lines"), "applies to format lines only"),
        refuse(
            "input.files.partitionColumns",
            Is("input.files.partitionColumns", true.into()) & !reads_rows(),
            of_rows,
        ),
        only("input.files.pathColumn", reads_rows(), of_rows),
        refuse("input.files.csv", sets_csv_input() & !reads("csv"), "applies to format csv only"),
        only(
            "input.files.columns",
            !reads("lines") & !reads("file"),
            "applies to formats csv, parquet, json and jsonl only",
        ),
        only("input.files.encoding", text(), "applies to formats lines, csv, json and jsonl only"),
        only(
            "input.files.compression",
            text() | Is("input.files.compression", "none".into()),
            "applies to formats lines, csv, json and jsonl only",
        ),
        only("input.files.maxRecordSize", !reads("file"), "does not apply to format file"),
        only(
            "input.files.maxRecordSize",
            !(reads("parquet") & writes("parquet"))
                | (any(names_a_mapper()) & !may_choose())
                | Set("output.files.schema"),
            "does not apply to a plain copy of Parquet, whose rows never become text",
        ),
        size("input.files.splitSize"),
        size("input.files.maxRecordSize"),
        separator("input.files.csv.separator"),
        refuse(
            "input.files.csv.separator",
            Set("input.files.csv.separator") & Like("input.files.csv.separator", "(?s).."),
            "must be auto or one character",
        ),
        mark("input.files.csv.quote"),
        mark("input.files.csv.escape"),
        mark("input.files.csv.comment"),
        exactly_one(
            "input.database",
            "input.database.table",
            "input.database.query",
            "set exactly one of table and query",
        ),
        only("input.database.splits", !rows_per_split(), "set either splits or rowsPerSplit, not both"),
        refuse(
            "input.database.splitBy",
            Set("input.database.query") & asks_for_splits & !Set("input.database.splitBy"),
            "is required to cut a query into splits",
        ),
        only(
            "input.database.consistency",
            !Like("input.database.url", "^(mysql|mariadb):"),
            "Snapshot needs PostgreSQL: MySQL and MariaDB cannot share a snapshot between connections",
        ),
    ]
}

fn custom() -> Vec<Rule> {
    vec![
        refuse(
            "input.custom.image",
            any(Differ("input.custom.image", "mapper.image")),
            "must be mapper.image, since a task reads and maps in one container",
        ),
        refuse("input.custom.env", has_both_values("input.custom.env"), BOTH_VALUES),
        only("input.locality", !Set("input.custom"), "does not apply to custom; print nodeLabels with each split"),
    ]
}

fn output() -> Vec<Rule> {
    let no_schema = || !Set("output.files.schema");
    let has_columns = reads_columns() | Set("input.database");
    let creates_table = || Set("output.database.create");
    let knows_columns = has_columns.clone() & !makes_own_rows();
    vec![
        exactly_one("output", "output.files", "output.database", "set exactly one of files and database"),
        refuse(
            "output.files.format",
            writes("file") & reads("file") & !runs_per_file(),
            "python and Persistent mappers make lines or rows; to make a file of each file, use protocol Stream",
        ),
        refuse("output.files.format", writes("file") & !reads("file"), "file needs input of format file"),
        refuse("output.files.format", writes("json"), "json is for input; jsonl writes each record as a line of JSON"),
        only("output.files.name", converts_files(), "applies to format file only"),
        only(
            "output.files.compression",
            !converts_files() | Is("output.files.compression", "none".into()),
            "does not apply to format file; the command makes each file",
        ),
        only("output.files.csv", writes("csv"), "applies to format csv only"),
        only("output.files.schema", writes("csv") | writes("parquet"), "applies to formats csv and parquet only"),
        refuse(
            "output.files.schema",
            no_schema()
                & !may_choose()
                & ((writes("csv") & any(makes_records() | python()))
                    | (writes("parquet") & last(makes_records() | Set("mapper.grep")))),
            "is required when a mapper makes the rows, so that all parts have the same columns; `mapjob infer` prints one",
        ),
        refuse(
            "output.files.schema",
            no_schema() & writes("parquet") & !has_columns & !last(python()),
            "is required to make parquet from lines or JSON; `mapjob infer` prints one",
        ),
        only("output.database.schema", creates_table(), "applies with create: true only"),
        only("output.database.primaryKey", creates_table(), "applies with create: true only"),
        refuse(
            "output.database.schema",
            creates_table() & !Set("output.database.schema") & !knows_columns,
            "is required to create a table from lines, JSON or the rows that a mapper makes; `mapjob infer` prints one",
        ),
        only("output.files.partitionBy", !converts_files(), "does not apply to format file; set output.files.name"),
        only("output.files.maxFileSize", !converts_files(), "does not apply to format file"),
        size("output.files.maxFileSize"),
        separator("output.files.csv.separator"),
        refuse(
            "output.publish",
            Set("output.database")
                & Is("output.ifExists", "Replace".into())
                & Is("output.publish", "EachSplit".into())
                & !Set("incremental"),
            "must be AtEnd with Replace into a table, whose rows are replaced by one transaction",
        ),
        refuse(
            "output.ifExists",
            Set("output.files") & Is("output.ifExists", "Append".into()),
            "Append applies to a table only; to add to a folder, set incremental",
        ),
        refuse(
            "output.ifExists",
            Is("output.ifExists", "ReplacePartitions".into()) & (!Set("output.files.partitionBy") | Set("incremental")),
            "ReplacePartitions needs output.files.partitionBy, and a job without incremental",
        ),
        refuse(
            "output.publish",
            Is("output.publish", "EachSplit".into())
                & (Set("output.expect") | Is("output.ifExists", "ReplacePartitions".into())),
            "must be AtEnd with expect or ReplacePartitions, which need the whole output before any of it is seen",
        ),
    ]
}

fn incremental() -> Vec<Rule> {
    let (files, table) = (|| Set("input.files"), || Set("input.database"));
    let replaces_files = Is("incremental.onChange", "Replace".into()) & files();
    vec![
        only(
            "incremental.onChange",
            files(),
            "applies to files only; a cursor that rises with each change covers rows",
        ),
        only("incremental.onRename", files(), "applies to files only"),
        only("incremental.maxFiles", files(), "applies to files only"),
        only("incremental.cursor", table(), "applies to a table or query only; files are known by path, size and ETag"),
        only("incremental.timeZone", table(), "applies to a table or query only"),
        only("incremental.onLateRows", table(), "applies to a table or query only"),
        only("incremental.lag", table(), "applies to a table or query only"),
        refuse(
            "incremental.cursor",
            Set("incremental") & table() & !Set("incremental.cursor"),
            "is required for a table or query: name a column that rises, such as id or updated_at",
        ),
        refuse(
            "incremental.onChange",
            replaces_files & Set("output.database") & !Is("output.database.onConflict", "Update".into()),
            "Replace into a table needs output.database.onConflict: Update, since rows are never removed",
        ),
        only(
            "input.limit",
            !Set("incremental"),
            "does not apply with incremental; set incremental.maxFiles, or try the job with `mapjob run --limit`",
        ),
        only(
            "input.database.consistency",
            !Set("incremental"),
            "Snapshot does not apply with incremental, since a snapshot would miss the rows that a run waits for",
        ),
    ]
}

fn job() -> Vec<Rule> {
    let mut rules = vec![
        refuse(
            "reusePods",
            Is("reusePods", true.into()) & Set("splitsPerPod"),
            "cannot be true with splitsPerPod above 1; a reused pod takes as many splits as it can",
        ),
        only("rateLimit.per", Like("rateLimit.per", "[1-9]"), "must be longer than 0s"),
        size("maxMemory"),
        refuse(
            "maxMemory",
            any(Below("maxMemory", "mapper.resources.limits.memory")),
            "cannot be less than mapper.resources.limits.memory",
        ),
    ];
    let of_path = [
        "badRecords.secretName",
        "badRecords.endpoint",
        "badRecords.region",
        "badRecords.anonymous",
        "badRecords.requesterPays",
        "badRecords.addressing",
    ];
    rules.extend(of_path.map(|field| only(field, Set("badRecords.path"), "needs badRecords.path")));
    rules
}

/// `USER:PASSWORD@`, also when the password holds an unescaped `/` or `?`, or a password among the parameters.
const PASSWORD: &str = "//[^/:]*:([^/]*|[^?]*)@|[?&;](?i:[a-z]*password|passwd|pwd)=";

const IN_S3: &str = "^(?i:s3a?)://";
const ON_A_VOLUME: &str = "^(?i:volume)://";

fn addresses() -> Vec<Rule> {
    let mut rules = Vec::new();
    for (database, url, secret) in [
        ("input.database", "input.database.url", "input.database.secretName"),
        ("output.database", "output.database.url", "output.database.secretName"),
    ] {
        rules.extend([
            only(database, Set(url) | Set(secret), "set url, or a secretName whose Secret has the key uri"),
            only(url, Like(url, "^(postgres|postgresql|mysql|mariadb)://"), "must start with postgres:// or mysql://"),
            refuse(url, Like(url, PASSWORD), "cannot hold a password; put it in a Secret and set secretName"),
        ]);
    }
    for endpoint in ["input.files.endpoint", "output.files.endpoint", "badRecords.endpoint"] {
        rules.extend([
            only(endpoint, Like(endpoint, "^(?i:https?)://."), "must start with http:// or https://"),
            refuse(endpoint, Like(endpoint, PASSWORD), "cannot hold a password; put it in a Secret and set secretName"),
        ]);
    }
    for (anonymous, pays) in [
        ("input.files.anonymous", "input.files.requesterPays"),
        ("output.files.anonymous", "output.files.requesterPays"),
        ("badRecords.anonymous", "badRecords.requesterPays"),
    ] {
        let both = Is(anonymous, true.into()) & Is(pays, true.into());
        rules.push(refuse(pays, both, "cannot go with anonymous, since the store must know who pays"));
    }
    // Keeping these quiet for a local folder would promise an encryption that does not happen.
    for field in ["output.files.kmsKeyId", "output.files.storageClass"] {
        rules.push(only(field, Like("output.files.path", IN_S3), "applies only to an output in S3"));
    }
    let keys = "^[^/]*://[^/]*[:@]";
    let message = "cannot hold keys or a host; write s3://BUCKET/KEY, and set secretName and endpoint";
    rules.push(refuse("input.files.paths", Any("input.files.paths", Like("", keys).into()), message));
    rules.extend(["output.files.path", "badRecords.path"].map(|path| refuse(path, Like(path, keys), message)));
    let read_only = "cannot be on a volume, since claims are mounted read-only; write to s3://";
    rules.extend(["output.files.path", "badRecords.path"].map(|path| refuse(path, Like(path, ON_A_VOLUME), read_only)));
    for name in [
        "input.files.secretName",
        "input.database.secretName",
        "output.files.secretName",
        "output.database.secretName",
        "badRecords.secretName",
    ] {
        let valid = Like(name, r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$");
        rules.push(only(name, valid, "must be a Secret's name: lower-case letters, digits, hyphens and dots"));
    }
    rules
}

fn pod_template() -> Vec<Rule> {
    let restart_policy = "podTemplate.spec.restartPolicy";
    let mut rules = vec![only(
        restart_policy,
        Is(restart_policy, "Never".into()),
        "is reserved; maxAttempts says how often a split is tried",
    )];
    for pairs in ["podTemplate.metadata.labels", "podTemplate.metadata.annotations"] {
        let ours = Any(pairs, Like("", r"^mapjob\.dev/").into());
        rules.push(refuse(pairs, ours, "names that start with mapjob.dev/ are reserved"));
    }
    for (list, ours) in
        [("podTemplate.spec.containers", "mapper"), ("podTemplate.spec.initContainers", "install-runner")]
    {
        let overrides = Any(list, (Is("name", ours.into()) & (Set("command") | Set("args"))).into());
        rules.push(refuse(
            list,
            overrides,
            "the command and args of MapJob's containers are reserved; set mapper.command",
        ));
    }
    rules
}

fn cluster_only() -> Vec<Rule> {
    let message = "must start with s3:// in the cluster; local paths work under `mapjob run` only";
    let mut rules = vec![
        refuse(
            "mapper.image",
            Set("mapper.command") & !Set("mapper.image"),
            "is required to run a command in the cluster",
        ),
        refuse(
            "mappers",
            Entry(Which::Any, Set("mapper.command").into()) & !any(Set("mapper.image")),
            "need an image among them to run a command in the cluster",
        ),
        refuse(
            "input.custom.image",
            Set("input.custom") & !Set("input.custom.image") & !any(Set("mapper.image") | python()),
            "is required to run a command in the cluster",
        ),
        refuse(
            "input.files.paths",
            Any("input.files.paths", (!Like("", "^(?i:s3a?|volume)://")).into()),
            "must start with s3:// or volume:// in the cluster; local paths work under `mapjob run` only",
        ),
    ];
    rules.extend(["output.files.path", "badRecords.path"].map(|path| only(path, Like(path, IN_S3), message)));
    rules
}
