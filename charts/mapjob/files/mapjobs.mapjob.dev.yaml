# Made by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mapjobs.mapjob.dev
spec:
  group: mapjob.dev
  names:
    kind: MapJob
    plural: mapjobs
    singular: mapjob
    shortNames:
    - mj
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Splits
      type: string
      jsonPath: .status.progress
    - name: Running
      type: integer
      jsonPath: .status.splits.running
    - name: Failed
      type: integer
      jsonPath: .status.splits.failed
    - name: Records
      type: integer
      jsonPath: .status.counters.inputRecords
    - name: ETA
      type: string
      jsonPath: .status.eta
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: >-
          Runs a program over every record of an input, split by split, and commits the
          output exactly once.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              input:
                type: object
                properties:
                  files:
                    type: object
                    properties:
                      paths:
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 1100
                        description: >-
                          Objects, folders or globs, such as `s3://logs/2026/` or `s3://logs/**/*.gz`, or
                          `volume://CLAIM/scans/`. Each must match something. Below a folder, names that
                          start with `_` or `.` are passed over.
                        minItems: 1
                        maxItems: 1000
                      exclude:
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 1100
                        description: "Globs of files to leave out, matched against the whole path and against each of its tails: `*.tmp`, `old/**`."
                        maxItems: 100
                      archives:
                        type: boolean
                        description: >-
                          Whether the members of tar and zip archives are the files, each named
                          `ARCHIVE!/PATH`. A tar may be compressed.
                      members:
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 1100
                        description: "With `archives`: globs of the members to read, such as `**/*.csv`. The default is all."
                        maxItems: 100
                      secretName:
                        type: string
                        description: >-
                          A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and optionally
                          AWS_SESSION_TOKEN, AWS_REGION, AWS_ENDPOINT_URL and ca.crt.
                        minLength: 1
                        maxLength: 253
                      endpoint:
                        type: string
                        description: The URL of an S3-compatible store. It overrides the Secret's.
                        minLength: 1
                        maxLength: 512
                      region:
                        type: string
                        description: The bucket's region. It overrides the Secret's.
                        minLength: 1
                        maxLength: 63
                      anonymous:
                        type: boolean
                        description: >-
                          Whether requests are sent unsigned, as a public bucket takes them. A Secret
                          then gives no keys, only the rest.
                      requesterPays:
                        type: boolean
                        description: >-
                          Whether the job agrees to pay for its requests, which a Requester Pays bucket
                          demands.
                      addressing:
                        type: string
                        enum:
                        - auto
                        - path
                        - virtual
                        description: >-
                          Whether a request names the bucket in its `path`, or in a `virtual` host name.
                          Unset or `auto`, it is the host name on AWS and the path at any `endpoint`.
                      format:
                        type: string
                        enum:
                        - lines
                        - csv
                        - parquet
                        - file
                        - json
                        - jsonl
                        description: "What a record is: a line, a CSV or Parquet row (as one JSON object), a whole file, or a JSON value. `jsonl` has a value a line. `json` has values in any layout, gives the elements of a top-level array, and is never cut."
                        default: lines
                      compression:
                        type: string
                        enum:
                        - auto
                        - none
                        - gzip
                        - zstd
                        - bzip2
                        - deflate
                        - snappy
                        - lz4
                        - xz
                        - brotli
                        description: >-
                          The files' codec. `auto` goes by the extension, in any letter case, or else by
                          the first bytes. Of compressed files, only bzip2 is cut.
                        default: auto
                      encoding:
                        type: string
                        description: >-
                          The text encoding, such as `windows-1252` or `utf-16`. `utf-8` passes bytes
                          through; others are never cut.
                        minLength: 1
                        maxLength: 40
                        default: utf-8
                      delimiter:
                        type: string
                        description: "For `lines`: what ends a record. Unset, a line ends at LF, CR LF or CR."
                        minLength: 1
                        maxLength: 64
                      loneCr:
                        type: string
                        enum:
                        - LineEnd
                        - Text
                        description: "For `lines` with no `delimiter`: whether a CR with no LF after it is a `LineEnd`, or `Text` within a line. Unset, it ends a line, and a file in which other lines end at LF is refused."
                      pattern:
                        type: string
                        description: "For `lines`: a regular expression that makes a row of each line, with a column for each `(?<name>...)`. A line that does not match is a bad record."
                        minLength: 1
                        maxLength: 8192
                      csv:
                        type: object
                        properties:
                          separator:
                            type: string
                            description: >-
                              The ASCII character between cells. `auto`, the default, takes a `sep=` line, or
                              else whichever of comma, semicolon, tab and bar divides a file's first rows
                              alike, with the space after it if it always has one. It passes over titles.
                            minLength: 1
                            maxLength: 4
                            default: auto
                          quote:
                            type: string
                            description: >-
                              The character around a cell that holds separators or line ends, `"` by default.
                              With `""` there is none.
                            maxLength: 1
                            default: "\""
                          escape:
                            type: string
                            minLength: 1
                            maxLength: 1
                            description: >-
                              A character, such as a backslash, that makes the quote, separator, line end or
                              escape after it ordinary.
                          comment:
                            type: string
                            description: >-
                              Rows that start with this character are passed over, above the header too. `""`
                              says that no row is a comment. Unset, a row that looks like one is refused.
                            maxLength: 1
                          header:
                            type: boolean
                            description: Whether the first row names the columns.
                            default: true
                          skipRows:
                            type: integer
                            format: int64
                            minimum: 0
                            description: Lines to pass over before the header, such as a title.
                            maximum: 1000000
                            default: 0
                          multiline:
                            type: boolean
                            description: >-
                              Whether a quoted cell may hold a line end. False spares large files a scan, and
                              makes such a cell an error.
                            default: true
                          keepEmptyRows:
                            type: boolean
                            description: >-
                              Whether a row of nothing but separators is a record. Spreadsheets save a blank
                              row that way.
                            default: false
                          nullValues:
                            type: array
                            items:
                              type: string
                              maxLength: 64
                            description: >-
                              The cells that are null, such as `\N`, `-` or the empty one. A quoted cell is
                              never null.
                            maxItems: 32
                          trustHeader:
                            type: boolean
                            description: >-
                              Whether the first row after `skipRows` is the header even if it looks like a
                              record, a title or a comment.
                          trustQuotes:
                            type: boolean
                            description: >-
                              Whether a quoted cell may hold both a line end and the separator, where that is
                              a tab or a bar. Two stray quotes look the same, so such a cell is otherwise
                              refused.
                          repeatedHeader:
                            type: string
                            enum:
                            - Skip
                            - Keep
                            description: >-
                              What becomes of a row that equals the header, as in files that were joined.
                              Unset, it is refused.
                          unitsRow:
                            type: string
                            enum:
                            - Skip
                            - Keep
                            description: >-
                              What becomes of a first record that has no digit, and text above a column of
                              numbers. Unset, it is refused.
                          totalsRow:
                            type: string
                            enum:
                            - Skip
                            - Keep
                            description: >-
                              What becomes of a last row of numbers that starts with a word such as "Total".
                              Unset, it is refused.
                        description: "For `csv`: how the files are laid out."
                        default:
                          header: true
                          skipRows: 0
                          multiline: true
                          keepEmptyRows: false
                      columns:
                        type: array
                        items:
                          type: string
                          maxLength: 255
                        description: "For `csv`, `parquet`, `json` and `jsonl`: the columns to read, in this order. For CSV with no header, the columns' names."
                        maxItems: 1000
                      partitionColumns:
                        type: boolean
                        description: "For rows: whether `KEY=VALUE` folders below a path become columns of strings. Unset, they do. `true` makes planning read through every archive to find them all."
                      pathColumn:
                        type: string
                        description: "For rows: the name of one more column, which holds the URL or path of the row's file."
                        minLength: 1
                        maxLength: 255
                      splitSize:
                        x-kubernetes-int-or-string: true
                        maxLength: 24
                        minimum: 1
                        pattern: ^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP]|e[0-9]{1,2})?$
                        description: >-
                          Larger files are cut into splits of this size; smaller ones are packed together
                          up to it.
                        default: 128Mi
                      maxFilesPerSplit:
                        type: integer
                        format: int64
                        minimum: 1
                        description: The most files in a split. 1 gives each file splits of its own.
                        maximum: 10000
                        default: 1000
                      maxRecordSize:
                        x-kubernetes-int-or-string: true
                        maxLength: 24
                        minimum: 1
                        pattern: ^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP]|e[0-9]{1,2})?$
                        description: A longer record is a bad record.
                        default: 64Mi
                    required:
                    - paths
                    description: >-
                      Objects in S3, files on a PersistentVolumeClaim, or local files under `mapjob
                      run`.
                    x-kubernetes-validations:
                    - rule: "(has(self.paths) ? self.paths : []) == (has(oldSelf.paths) ? oldSelf.paths : [])"
                      fieldPath: .paths
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "(has(self.exclude) ? self.exclude : []) == (has(oldSelf.exclude) ? oldSelf.exclude : [])"
                      fieldPath: .exclude
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.archives) ? has(oldSelf.archives) && self.archives == oldSelf.archives : !has(oldSelf.archives)"
                      fieldPath: .archives
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "(has(self.members) ? self.members : []) == (has(oldSelf.members) ? oldSelf.members : [])"
                      fieldPath: .members
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.format) ? has(oldSelf.format) && self.format == oldSelf.format : !has(oldSelf.format)"
                      fieldPath: .format
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.compression) ? has(oldSelf.compression) && self.compression == oldSelf.compression : !has(oldSelf.compression)"
                      fieldPath: .compression
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.encoding) ? has(oldSelf.encoding) && self.encoding == oldSelf.encoding : !has(oldSelf.encoding)"
                      fieldPath: .encoding
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.delimiter) ? has(oldSelf.delimiter) && self.delimiter == oldSelf.delimiter : !has(oldSelf.delimiter)"
                      fieldPath: .delimiter
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.pattern) ? has(oldSelf.pattern) && self.pattern == oldSelf.pattern : !has(oldSelf.pattern)"
                      fieldPath: .pattern
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "((has(self.csv.separator) ? self.csv.separator : \"auto\") == (has(oldSelf.csv.separator) ? oldSelf.csv.separator : \"auto\") || (has(self.csv.separator) ? self.csv.separator : \"auto\") == 'auto' && (has(oldSelf.csv.separator) ? oldSelf.csv.separator : \"auto\") == ',') && (has(self.csv.quote) ? self.csv.quote : \"\\\"\") == (has(oldSelf.csv.quote) ? oldSelf.csv.quote : \"\\\"\") && (has(self.csv.escape) ? has(oldSelf.csv.escape) && self.csv.escape == oldSelf.csv.escape : !has(oldSelf.csv.escape)) && (has(self.csv.comment) ? has(oldSelf.csv.comment) && self.csv.comment == oldSelf.csv.comment : !has(oldSelf.csv.comment)) && (has(self.csv.header) ? self.csv.header : true) == (has(oldSelf.csv.header) ? oldSelf.csv.header : true) && (has(self.csv.skipRows) ? self.csv.skipRows : 0) == (has(oldSelf.csv.skipRows) ? oldSelf.csv.skipRows : 0) && (has(self.csv.multiline) ? self.csv.multiline : true) == (has(oldSelf.csv.multiline) ? oldSelf.csv.multiline : true) && (has(self.csv.keepEmptyRows) ? self.csv.keepEmptyRows : false) == (has(oldSelf.csv.keepEmptyRows) ? oldSelf.csv.keepEmptyRows : false) && (has(self.csv.nullValues) ? has(oldSelf.csv.nullValues) && self.csv.nullValues == oldSelf.csv.nullValues : !has(oldSelf.csv.nullValues))"
                      fieldPath: .csv
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "(has(self.columns) ? self.columns : []) == (has(oldSelf.columns) ? oldSelf.columns : [])"
                      fieldPath: .columns
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.partitionColumns) ? has(oldSelf.partitionColumns) && self.partitionColumns == oldSelf.partitionColumns : !has(oldSelf.partitionColumns)"
                      fieldPath: .partitionColumns
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.pathColumn) ? has(oldSelf.pathColumn) && self.pathColumn == oldSelf.pathColumn : !has(oldSelf.pathColumn)"
                      fieldPath: .pathColumn
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.splitSize) ? has(oldSelf.splitSize) && self.splitSize == oldSelf.splitSize : !has(oldSelf.splitSize)"
                      fieldPath: .splitSize
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.maxFilesPerSplit) ? has(oldSelf.maxFilesPerSplit) && self.maxFilesPerSplit == oldSelf.maxFilesPerSplit : !has(oldSelf.maxFilesPerSplit)"
                      fieldPath: .maxFilesPerSplit
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                  database:
                    type: object
                    properties:
                      url:
                        type: string
                        description: "`postgres://USER@HOST/DATABASE` or `mysql://...`, with no password. It overrides the Secret's `uri`."
                        minLength: 1
                        maxLength: 1024
                      secretName:
                        type: string
                        description: >-
                          A Secret with `uri`, or with `username` and `password`, and optionally
                          `ca.crt`, and a client certificate as `tls.crt` and `tls.key`.
                        minLength: 1
                        maxLength: 253
                      table:
                        type: string
                        description: A table or view, as `NAME` or `SCHEMA.NAME`. Set this or `query`.
                        minLength: 1
                        maxLength: 512
                      query:
                        type: string
                        description: A SELECT to read in place of a table. It needs `splitBy` to be read in parallel.
                        minLength: 1
                        maxLength: 16384
                      columns:
                        type: array
                        items:
                          type: string
                          maxLength: 255
                        description: The columns to read, in this order. The default is all.
                        maxItems: 1000
                      where:
                        type: string
                        description: An SQL condition that rows must meet.
                        minLength: 1
                        maxLength: 16384
                      splitBy:
                        type: array
                        items:
                          type: string
                          maxLength: 255
                        description: The columns whose ranges make the splits. The default is the primary key.
                        maxItems: 16
                      rowsPerSplit:
                        type: integer
                        format: int64
                        minimum: 1
                        description: "About how many rows a split holds: 1,000,000 unless this or `splits` is set."
                      splits:
                        type: integer
                        format: int64
                        minimum: 1
                        description: How many splits to make, in place of `rowsPerSplit`.
                        maximum: 100000
                      consistency:
                        type: string
                        enum:
                        - PerSplit
                        - Snapshot
                        description: "`PerSplit`: each split sees the table as it is when read. `Snapshot` (PostgreSQL): all see one instant."
                        default: PerSplit
                    description: A table or query of PostgreSQL, MySQL or MariaDB.
                    x-kubernetes-validations:
                    - rule: "has(self.url) ? has(oldSelf.url) && self.url == oldSelf.url : !has(oldSelf.url)"
                      fieldPath: .url
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.table) ? has(oldSelf.table) && self.table == oldSelf.table : !has(oldSelf.table)"
                      fieldPath: .table
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.query) ? has(oldSelf.query) && self.query == oldSelf.query : !has(oldSelf.query)"
                      fieldPath: .query
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "(has(self.columns) ? self.columns : []) == (has(oldSelf.columns) ? oldSelf.columns : [])"
                      fieldPath: .columns
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.where) ? has(oldSelf.where) && self.where == oldSelf.where : !has(oldSelf.where)"
                      fieldPath: .where
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "(has(self.splitBy) ? self.splitBy : []) == (has(oldSelf.splitBy) ? oldSelf.splitBy : [])"
                      fieldPath: .splitBy
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.rowsPerSplit) ? has(oldSelf.rowsPerSplit) && self.rowsPerSplit == oldSelf.rowsPerSplit : !has(oldSelf.rowsPerSplit)"
                      fieldPath: .rowsPerSplit
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.splits) ? has(oldSelf.splits) && self.splits == oldSelf.splits : !has(oldSelf.splits)"
                      fieldPath: .splits
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.consistency) ? has(oldSelf.consistency) && self.consistency == oldSelf.consistency : !has(oldSelf.consistency)"
                      fieldPath: .consistency
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                  custom:
                    type: object
                    properties:
                      image:
                        type: string
                        description: >-
                          The image that holds `command`. A task reads and maps in one container, so the
                          default is the mapper's, and the two cannot differ. `mapjob run` runs the command
                          on the host instead.
                        minLength: 1
                        maxLength: 512
                      command:
                        type: array
                        items:
                          type: string
                          maxLength: 16384
                        description: "A program and its arguments, with no shell. With the argument `splits` it prints `{\"split\": ANY}` a line, optionally with `length` and `nodeLabels`. With `read` and one `split` as JSON it prints that split's records."
                        minItems: 1
                        maxItems: 128
                      env:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              description: The variable's name.
                              type: string
                              minLength: 1
                              maxLength: 253
                            value:
                              description: Its value.
                              type: string
                              maxLength: 32768
                            valueFrom:
                              description: "Where its value comes from, as in a container: `secretKeyRef`, `configMapKeyRef`, `fieldRef` and so on."
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                        description: "The command's environment, as in a container. Values arrive as written: `$(NAME)` is not expanded."
                        maxItems: 256
                      resources:
                        type: object
                        properties:
                          requests:
                            type: object
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              maxLength: 24
                              pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][0-9]+)?$
                            description: What the scheduler sets aside for the pod.
                            maxProperties: 32
                          limits:
                            type: object
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              maxLength: 24
                              pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][0-9]+)?$
                            description: The most that the pod may use.
                            maxProperties: 32
                        description: >-
                          Requests and limits of the planning pod, and of tasks for each resource that
                          `mapper.resources` does not name.
                      format:
                        type: string
                        enum:
                        - lines
                        - jsonl
                        description: "What `read` prints: `lines` of text, or `jsonl`, a JSON value a line."
                        default: lines
                    required:
                    - command
                    description: A program of your own, in any language, that lists the splits and reads one.
                    x-kubernetes-validations:
                    - rule: "has(self.format) ? has(oldSelf.format) && self.format == oldSelf.format : !has(oldSelf.format)"
                      fieldPath: .format
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                  planInPod:
                    type: boolean
                    description: >-
                      Whether a pod plans the job, with the job's template and identity, so that the
                      operator never reaches the input or its Secret. `custom`, `archives`, `volume://`
                      paths and a load of Parquet into a table are always planned so.
                  locality:
                    type: array
                    items:
                      type: object
                      properties:
                        match:
                          description: >-
                            A glob over input paths, such as `s3://logs/eu/**`, or over the name of the
                            input table.
                          type: string
                          minLength: 1
                          maxLength: 1100
                        nodeLabels:
                          description: The labels of the nodes near that data.
                          type: object
                          additionalProperties:
                            type: string
                          minProperties: 1
                          maxProperties: 8
                      required:
                      - match
                      - nodeLabels
                    description: Which nodes are near which data. A split's pod prefers them.
                    maxItems: 64
                  limit:
                    type: integer
                    format: int64
                    minimum: 1
                    description: "A trial run: one split that reads only this many records from the start of the input."
                description: "What to read: exactly one of `files`, `database` and `custom`."
                x-kubernetes-validations:
                - rule: has(self.files) == has(oldSelf.files)
                  fieldPath: .files
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
                - rule: has(self.database) == has(oldSelf.database)
                  fieldPath: .database
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
                - rule: has(self.custom) == has(oldSelf.custom)
                  fieldPath: .custom
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
                - rule: "(has(self.locality) ? self.locality : []) == (has(oldSelf.locality) ? oldSelf.locality : [])"
                  fieldPath: .locality
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
                - rule: "has(self.limit) ? has(oldSelf.limit) && self.limit == oldSelf.limit : !has(oldSelf.limit)"
                  fieldPath: .limit
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
              mapper:
                type: object
                properties:
                  image:
                    type: string
                    description: >-
                      Any unmodified Linux image that holds `command`, or Python. For `python` the
                      default is the chart's `pythonImage`. `mapjob run` runs the mapper on the host
                      instead.
                    minLength: 1
                    maxLength: 512
                  command:
                    type: array
                    items:
                      type: string
                      maxLength: 16384
                    description: "A program and its arguments, with no shell. It reads a record a line on stdin and prints lines on stdout. With `format: file` it runs once a file, with `{input}` and `{output}` replaced by local paths."
                    minItems: 1
                    maxItems: 128
                  python:
                    type: object
                    properties:
                      source:
                        type: string
                        description: >-
                          A module's text. It defines one of `map(record)`, `map_batch(records)` and
                          `map_arrow(batch)`, and may define `setup()`, which runs once a process.
                        minLength: 1
                        maxLength: 65536
                      file:
                        type: string
                        description: >-
                          The module as a path in the image, or from the working folder under `mapjob
                          run`.
                        minLength: 1
                        maxLength: 1024
                      requirements:
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 1024
                        description: >-
                          Requirements and options, as pip takes them. They are installed once a pod, and
                          into a cache under `mapjob run`.
                        maxItems: 256
                      interpreter:
                        type: string
                        description: "The program that runs the module: Python 3.9 or later."
                        minLength: 1
                        maxLength: 1024
                        default: python3
                      batchSize:
                        type: integer
                        format: int64
                        minimum: 1
                        description: The most records in one call of `map_batch` or `map_arrow`.
                        maximum: 1000000
                        default: 1024
                      concurrency:
                        type: integer
                        format: int64
                        minimum: 1
                        description: >-
                          The most calls of an async `map` that a process has under way. The order of the
                          output is kept.
                        maximum: 10000
                        default: 16
                    description: >-
                      A Python function, which is loaded once a process and gets records as Python
                      values.
                  http:
                    type: object
                    properties:
                      url:
                        type: string
                        description: Where requests go. No record can change its host, or leave its path.
                        minLength: 1
                        maxLength: 2048
                      urlFrom:
                        type: string
                        description: >-
                          A jq filter on the record, which gives the path and query below `url`. Write
                          values as `\(.name | @uri)`.
                        minLength: 1
                        maxLength: 16384
                      method:
                        type: string
                        enum:
                        - GET
                        - POST
                        - PUT
                        - PATCH
                        - DELETE
                        description: "`GET` and `DELETE` send no body, and so need `urlFrom`."
                        default: POST
                      headers:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              description: The header's name.
                              type: string
                              minLength: 1
                              maxLength: 128
                              pattern: ^[-!#$%&'*+.^_`|~0-9A-Za-z]+$
                            value:
                              description: Its value.
                              type: string
                              maxLength: 8192
                            valueFrom:
                              description: "Where its value comes from, as for a container's variable: `secretKeyRef`, `configMapKeyRef` and so on."
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            scheme:
                              description: "A word that goes before the value, with a space between: `Bearer`, for a Secret that holds the bare key."
                              type: string
                              minLength: 1
                              maxLength: 64
                          required:
                          - name
                        description: >-
                          Headers for every request. A body's `Content-Type` is `application/json` unless
                          it is set here.
                        maxItems: 32
                      body:
                        type: string
                        description: "A jq filter on the record, which is a row, or a string for `format: lines`. A record for which it gives nothing is not sent."
                        minLength: 1
                        maxLength: 32768
                        default: '.'
                      result:
                        type: string
                        description: >-
                          A jq filter on the reply, with the record as `$record`. Each result is one
                          output line.
                        minLength: 1
                        maxLength: 16384
                        default: '.'
                      retryIf:
                        type: string
                        description: >-
                          A jq filter on a 2xx reply, with the record as `$record`. If it gives true or
                          fails, the reply is not kept, and the request is repeated as after a 500.
                        minLength: 1
                        maxLength: 16384
                      batchSize:
                        type: integer
                        format: int64
                        minimum: 1
                        description: >-
                          The most records in one request. Above 1, `body` and `urlFrom` get an array,
                          and `result` has it as `$records`.
                        maximum: 100000
                        default: 1
                      concurrency:
                        type: integer
                        format: int64
                        minimum: 1
                        description: The most requests that a task has in flight. The order of the output is kept.
                        maximum: 10000
                        default: 16
                      timeout:
                        type: string
                        maxLength: 24
                        pattern: ^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                        minLength: 2
                        description: >-
                          How long one request may take, from connecting to the reply's last byte. `0s`
                          sets no limit.
                        default: 1m
                      retries:
                        type: integer
                        format: int64
                        minimum: 0
                        description: >-
                          How often a request is repeated after a 5xx, a 408 or no answer, before its
                          attempt fails or its record is blamed.
                        maximum: 1000
                        default: 5
                      maxReplySize:
                        x-kubernetes-int-or-string: true
                        maxLength: 24
                        minimum: 1
                        pattern: ^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP]|e[0-9]{1,2})?$
                        description: A longer reply makes a bad record.
                        default: 8Mi
                      ca:
                        type: object
                        properties:
                          value:
                            type: string
                            description: The certificates.
                            minLength: 1
                            maxLength: 32768
                          valueFrom:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            description: "Where they come from, as for a container's variable: `secretKeyRef` or `configMapKeyRef`."
                        description: Certificate authorities in PEM, which are trusted in place of the public ones.
                    required:
                    - url
                    description: >-
                      Sends each record, or each batch of them, to a service, and writes what it
                      answers.
                  journal:
                    type: boolean
                    description: >-
                      Whether replies, or a Python function's results, are kept beside the ledger
                      until their split is committed, so that no later attempt asks again. Unset, it is
                      true for `http` and false for `python`.
                  grep:
                    type: string
                    description: Keeps the records that match this regular expression.
                    maxLength: 16384
                  replace:
                    type: object
                    properties:
                      pattern:
                        type: string
                        description: The regular expression.
                        minLength: 1
                        maxLength: 16384
                      with:
                        type: string
                        description: >-
                          What takes a match's place. `${1}` and `${name}` stand for groups, and `$$` for
                          a dollar sign.
                        maxLength: 16384
                    required:
                    - pattern
                    - with
                    description: Replaces every match of a regular expression.
                  jq:
                    type: string
                    description: A jq filter over JSON records. Each result is one output line.
                    minLength: 1
                    maxLength: 16384
                  env:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The variable's name.
                          type: string
                          minLength: 1
                          maxLength: 253
                        value:
                          description: Its value.
                          type: string
                          maxLength: 32768
                        valueFrom:
                          description: "Where its value comes from, as in a container: `secretKeyRef`, `configMapKeyRef`, `fieldRef` and so on."
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                    description: "The mapper's environment, as in a container. Values arrive as written: `$(NAME)` is not expanded."
                    maxItems: 256
                  resources:
                    type: object
                    properties:
                      requests:
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          maxLength: 24
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][0-9]+)?$
                        description: What the scheduler sets aside for the pod.
                        maxProperties: 32
                      limits:
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          maxLength: 24
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][0-9]+)?$
                        description: The most that the pod may use.
                        maxProperties: 32
                    description: Requests and limits, as in a container.
                  protocol:
                    type: string
                    enum:
                    - Stream
                    - Native
                    - Persistent
                    description: "`Stream`: the command speaks Hadoop Streaming's protocol. `Persistent`: it also prints back the line `$MAPJOB_END_OF_SPLIT`, and one process serves split after split. `Native`: it is built on MapJob's Rust library."
                    default: Stream
                  runnerPath:
                    type: string
                    description: Where `image` already holds `task-runner`. The pod then needs no init container.
                    minLength: 1
                    maxLength: 1024
                  keys:
                    type: boolean
                    description: Whether each line on stdin is the record's key, a tab, and the record.
                    default: false
                  processes:
                    type: integer
                    format: int64
                    minimum: 1
                    description: >-
                      How many mapper processes share a task's records. Above 1, a command's lines
                      come in no fixed order.
                    maximum: 256
                    default: 1
                  perFile:
                    type: boolean
                    description: >-
                      Whether the command starts anew for each file of a split, so that
                      `mapreduce_map_input_file` is set. A Persistent one never does.
                    default: true
                description: >-
                  What to do with each record. If it names no mapper, records pass through. A
                  change applies when `rerun` rises.
              mappers:
                type: array
                items:
                  type: object
                  properties:
                    image:
                      description: >-
                        Any unmodified Linux image that holds `command`, or Python. For `python` the
                        default is the chart's `pythonImage`. `mapjob run` runs the mapper on the host
                        instead.
                      type: string
                      minLength: 1
                      maxLength: 512
                    command:
                      description: "A program and its arguments, with no shell. It reads a record a line on stdin and prints lines on stdout. With `format: file` it runs once a file, with `{input}` and `{output}` replaced by local paths."
                      type: array
                      items:
                        type: string
                        maxLength: 16384
                      minItems: 1
                      maxItems: 128
                    python:
                      description: >-
                        A Python function, which is loaded once a process and gets records as Python
                        values.
                      type: object
                      properties:
                        source:
                          description: >-
                            A module's text. It defines one of `map(record)`, `map_batch(records)` and
                            `map_arrow(batch)`, and may define `setup()`, which runs once a process.
                          type: string
                          minLength: 1
                          maxLength: 65536
                        file:
                          description: >-
                            The module as a path in the image, or from the working folder under `mapjob
                            run`.
                          type: string
                          minLength: 1
                          maxLength: 1024
                        requirements:
                          description: >-
                            Requirements and options, as pip takes them. They are installed once a pod, and
                            into a cache under `mapjob run`.
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 1024
                          maxItems: 256
                        interpreter:
                          description: "The program that runs the module: Python 3.9 or later."
                          type: string
                          minLength: 1
                          maxLength: 1024
                          default: python3
                        batchSize:
                          description: The most records in one call of `map_batch` or `map_arrow`.
                          type: integer
                          format: int64
                          minimum: 1
                          maximum: 1000000
                          default: 1024
                        concurrency:
                          description: >-
                            The most calls of an async `map` that a process has under way. The order of the
                            output is kept.
                          type: integer
                          format: int64
                          minimum: 1
                          maximum: 10000
                          default: 16
                    http:
                      description: >-
                        Sends each record, or each batch of them, to a service, and writes what it
                        answers.
                      type: object
                      properties:
                        url:
                          description: Where requests go. No record can change its host, or leave its path.
                          type: string
                          minLength: 1
                          maxLength: 2048
                        urlFrom:
                          description: >-
                            A jq filter on the record, which gives the path and query below `url`. Write
                            values as `\(.name | @uri)`.
                          type: string
                          minLength: 1
                          maxLength: 16384
                        method:
                          description: "`GET` and `DELETE` send no body, and so need `urlFrom`."
                          type: string
                          enum:
                          - GET
                          - POST
                          - PUT
                          - PATCH
                          - DELETE
                          default: POST
                        headers:
                          description: >-
                            Headers for every request. A body's `Content-Type` is `application/json` unless
                            it is set here.
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                description: The header's name.
                                type: string
                                minLength: 1
                                maxLength: 128
                                pattern: ^[-!#$%&'*+.^_`|~0-9A-Za-z]+$
                              value:
                                description: Its value.
                                type: string
                                maxLength: 8192
                              valueFrom:
                                description: "Where its value comes from, as for a container's variable: `secretKeyRef`, `configMapKeyRef` and so on."
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              scheme:
                                description: "A word that goes before the value, with a space between: `Bearer`, for a Secret that holds the bare key."
                                type: string
                                minLength: 1
                                maxLength: 64
                            required:
                            - name
                          maxItems: 32
                        body:
                          description: "A jq filter on the record, which is a row, or a string for `format: lines`. A record for which it gives nothing is not sent."
                          type: string
                          minLength: 1
                          maxLength: 32768
                          default: '.'
                        result:
                          description: >-
                            A jq filter on the reply, with the record as `$record`. Each result is one
                            output line.
                          type: string
                          minLength: 1
                          maxLength: 16384
                          default: '.'
                        retryIf:
                          description: >-
                            A jq filter on a 2xx reply, with the record as `$record`. If it gives true or
                            fails, the reply is not kept, and the request is repeated as after a 500.
                          type: string
                          minLength: 1
                          maxLength: 16384
                        batchSize:
                          description: >-
                            The most records in one request. Above 1, `body` and `urlFrom` get an array,
                            and `result` has it as `$records`.
                          type: integer
                          format: int64
                          minimum: 1
                          maximum: 100000
                          default: 1
                        concurrency:
                          description: The most requests that a task has in flight. The order of the output is kept.
                          type: integer
                          format: int64
                          minimum: 1
                          maximum: 10000
                          default: 16
                        timeout:
                          description: >-
                            How long one request may take, from connecting to the reply's last byte. `0s`
                            sets no limit.
                          type: string
                          maxLength: 24
                          pattern: ^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                          minLength: 2
                          default: 1m
                        retries:
                          description: >-
                            How often a request is repeated after a 5xx, a 408 or no answer, before its
                            attempt fails or its record is blamed.
                          type: integer
                          format: int64
                          minimum: 0
                          maximum: 1000
                          default: 5
                        maxReplySize:
                          description: A longer reply makes a bad record.
                          x-kubernetes-int-or-string: true
                          maxLength: 24
                          minimum: 1
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP]|e[0-9]{1,2})?$
                          default: 8Mi
                        ca:
                          description: Certificate authorities in PEM, which are trusted in place of the public ones.
                          type: object
                          properties:
                            value:
                              description: The certificates.
                              type: string
                              minLength: 1
                              maxLength: 32768
                            valueFrom:
                              description: "Where they come from, as for a container's variable: `secretKeyRef` or `configMapKeyRef`."
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                      required:
                      - url
                    journal:
                      description: >-
                        Whether replies, or a Python function's results, are kept beside the ledger
                        until their split is committed, so that no later attempt asks again. Unset, it is
                        true for `http` and false for `python`.
                      type: boolean
                    grep:
                      description: Keeps the records that match this regular expression.
                      type: string
                      maxLength: 16384
                    replace:
                      description: Replaces every match of a regular expression.
                      type: object
                      properties:
                        pattern:
                          description: The regular expression.
                          type: string
                          minLength: 1
                          maxLength: 16384
                        with:
                          description: >-
                            What takes a match's place. `${1}` and `${name}` stand for groups, and `$$` for
                            a dollar sign.
                          type: string
                          maxLength: 16384
                      required:
                      - pattern
                      - with
                    jq:
                      description: A jq filter over JSON records. Each result is one output line.
                      type: string
                      minLength: 1
                      maxLength: 16384
                    env:
                      description: "The mapper's environment, as in a container. Values arrive as written: `$(NAME)` is not expanded."
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            description: The variable's name.
                            type: string
                            minLength: 1
                            maxLength: 253
                          value:
                            description: Its value.
                            type: string
                            maxLength: 32768
                          valueFrom:
                            description: "Where its value comes from, as in a container: `secretKeyRef`, `configMapKeyRef`, `fieldRef` and so on."
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - name
                      maxItems: 256
                    resources:
                      description: Requests and limits, as in a container.
                      type: object
                      properties:
                        requests:
                          description: What the scheduler sets aside for the pod.
                          type: object
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            maxLength: 24
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][0-9]+)?$
                          maxProperties: 32
                        limits:
                          description: The most that the pod may use.
                          type: object
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            maxLength: 24
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][0-9]+)?$
                          maxProperties: 32
                    protocol:
                      description: "`Stream`: the command speaks Hadoop Streaming's protocol. `Persistent`: it also prints back the line `$MAPJOB_END_OF_SPLIT`, and one process serves split after split. `Native`: it is built on MapJob's Rust library."
                      type: string
                      enum:
                      - Stream
                      - Native
                      - Persistent
                      default: Stream
                    runnerPath:
                      description: Where `image` already holds `task-runner`. The pod then needs no init container.
                      type: string
                      minLength: 1
                      maxLength: 1024
                    keys:
                      description: Whether each line on stdin is the record's key, a tab, and the record.
                      type: boolean
                      default: false
                    processes:
                      description: >-
                        How many mapper processes share a task's records. Above 1, a command's lines
                        come in no fixed order.
                      type: integer
                      format: int64
                      minimum: 1
                      maximum: 256
                      default: 1
                    perFile:
                      description: >-
                        Whether the command starts anew for each file of a split, so that
                        `mapreduce_map_input_file` is set. A Persistent one never does.
                      type: boolean
                      default: true
                  x-kubernetes-validations:
                  - rule: "!((((((has(self.command) && size(self.command) > 0) && (((has(self.grep)) || (has(self.replace))) || (has(self.jq)))) || ((has(self.grep)) && ((has(self.replace)) || (has(self.jq))))) || ((has(self.replace)) && (has(self.jq)))) || ((has(self.http)) && ((((has(self.command) && size(self.command) > 0) || (has(self.grep))) || (has(self.replace))) || (has(self.jq))))) || ((has(self.python)) && (((((has(self.command) && size(self.command) > 0) || (has(self.replace))) || (has(self.jq))) || (has(self.http))) || (has(self.grep)))))"
                    message: set only one of command, python, http, grep, replace and jq
                  - rule: "!((true) && !((((((((has(self.command) && size(self.command) > 0) || (has(self.replace))) || (has(self.jq))) || (has(self.http))) || (has(self.python))) || (has(self.grep))) || (has(self.resources))) || (has(self.env) && size(self.env) > 0)))"
                    message: >-
                      set one of command, python, http, grep, replace and jq, or leave mapper out to
                      pass records through
                  - rule: "!(((has(self.python) && has(self.python.source)) && (has(self.python) && has(self.python.file))) || (((has(self.python)) && !(has(self.python) && has(self.python.source))) && !(has(self.python) && has(self.python.file))))"
                    message: set exactly one of source and file
                    fieldPath: .python
                  - rule: "!((has(self.image)) && !((has(self.command) && size(self.command) > 0) || (has(self.python))))"
                    message: needs a command or python; built-in mappers run in MapJob's own image
                    fieldPath: .image
                  - rule: "!((has(self.processes) && self.processes != 1) && !((((((has(self.command) && size(self.command) > 0) || (has(self.replace))) || (has(self.jq))) || (has(self.http))) || (has(self.python))) || (has(self.grep))))"
                    message: needs a mapper; records that pass through take one thread
                    fieldPath: .processes
                  - rule: "!((has(self.journal)) && !((has(self.python)) || (has(self.http))))"
                    message: applies to http and python only
                    fieldPath: .journal
                  - rule: "!((has(self.protocol) && self.protocol != \"Stream\") && !(has(self.command) && size(self.command) > 0))"
                    message: Native and Persistent need a command
                    fieldPath: .protocol
                  - rule: "!((has(self.runnerPath)) && !(((has(self.command) && size(self.command) > 0) && !(has(self.protocol) && self.protocol == \"Native\")) || (has(self.python))))"
                    message: applies to python, and to a command that is not Native
                    fieldPath: .runnerPath
                  - rule: "!((has(self.keys) && self.keys != false) && !((has(self.command) && size(self.command) > 0) && !(has(self.protocol) && self.protocol == \"Native\")))"
                    message: applies only to a command that reads records on stdin
                    fieldPath: .keys
                  - rule: "!((has(self.perFile) && self.perFile != true) && !((has(self.command) && size(self.command) > 0) && !(has(self.protocol) && self.protocol == \"Native\")))"
                    message: applies only to a command that reads records on stdin
                    fieldPath: .perFile
                  - rule: "!(has(self.env) && self.env.exists(item, ((has(item.value)) && (has(item.valueFrom)))))"
                    message: a variable has either value or valueFrom, not both
                    fieldPath: .env
                  - rule: "!((has(self.http) && has(self.http.url)) && !(has(self.http) && has(self.http.url) && self.http.url.matches(\"^(?i:https?)://[^/?#][^#]*$\")))"
                    message: "must start with http:// or https://, and hold no #"
                    fieldPath: .http.url
                  - rule: "!(has(self.http) && has(self.http.url) && self.http.url.matches(\"^[^/]*//[^/?]*@\"))"
                    message: cannot hold a user or a password; send a header from a Secret
                    fieldPath: .http.url
                  - rule: "!((has(self.http) && has(self.http.body) && self.http.body != \".\") && ((has(self.http) && has(self.http.method) && self.http.method == \"GET\") || (has(self.http) && has(self.http.method) && self.http.method == \"DELETE\")))"
                    message: does not apply to GET and DELETE; put the record in urlFrom
                    fieldPath: .http.body
                  - rule: "!(((has(self.http) && has(self.http.method) && self.http.method == \"GET\") || (has(self.http) && has(self.http.method) && self.http.method == \"DELETE\")) && !(has(self.http) && has(self.http.urlFrom)))"
                    message: is required for GET and DELETE, or every request would be the same
                    fieldPath: .http.urlFrom
                  - rule: "!(has(self.http) && has(self.http.headers) && self.http.headers.exists(item, (((has(item.value)) && (has(item.valueFrom))) || (!(has(item.value)) && !(has(item.valueFrom))))))"
                    message: a header has exactly one of value and valueFrom
                    fieldPath: .http.headers
                  - rule: "!(has(self.http) && has(self.http.headers) && self.http.headers.exists(item, (has(item.name) && item.name.matches(\"^(?i:content-length|transfer-encoding|connection|accept-encoding|idempotency-key)$\"))))"
                    message: >-
                      Content-Length, Transfer-Encoding, Connection, Accept-Encoding and
                      Idempotency-Key are set by MapJob
                    fieldPath: .http.headers
                  - rule: "!(((has(self.http) && has(self.http.ca) && has(self.http.ca.value)) && (has(self.http) && has(self.http.ca) && has(self.http.ca.valueFrom))) || (((has(self.http) && has(self.http.ca)) && !(has(self.http) && has(self.http.ca) && has(self.http.ca.value))) && !(has(self.http) && has(self.http.ca) && has(self.http.ca.valueFrom))))"
                    message: set exactly one of value and valueFrom
                    fieldPath: .http.ca
                  - rule: "!((has(self.http) && has(self.http.ca)) && !(has(self.http) && has(self.http.url) && self.http.url.matches(\"^(?i:https)://\")))"
                    message: applies to an https:// url only
                    fieldPath: .http.ca
                  - rule: "!(has(self.http) && has(self.http.maxReplySize) && (quantity(string(self.http.maxReplySize)).isLessThan(quantity('0.5')) || !quantity(string(self.http.maxReplySize)).isLessThan(quantity('9e18'))))"
                    message: must be a size of at least 1 byte, such as 128Mi
                    fieldPath: .http.maxReplySize
                  - rule: "!((has(self.processes) && self.processes != 1) && (has(self.http)))"
                    message: does not apply to http; set mapper.http.concurrency
                    fieldPath: .processes
                description: "In place of `mapper`: several, each of which maps what the one before it gives. They run in one task, and so have one image among them. A change applies when `rerun` rises."
                maxItems: 8
              output:
                type: object
                properties:
                  files:
                    type: object
                    properties:
                      path:
                        type: string
                        description: >-
                          The folder, such as `s3://out/errors/`. It gets one `part-NNNNN` a split, then
                          `_SUCCESS`.
                        minLength: 1
                        maxLength: 900
                      secretName:
                        type: string
                        description: A Secret with the same keys as the input's.
                        minLength: 1
                        maxLength: 253
                      endpoint:
                        type: string
                        description: The URL of an S3-compatible store. It overrides the Secret's.
                        minLength: 1
                        maxLength: 512
                      region:
                        type: string
                        description: The bucket's region. It overrides the Secret's.
                        minLength: 1
                        maxLength: 63
                      anonymous:
                        type: boolean
                        description: >-
                          Whether requests are sent unsigned, as a public bucket takes them. A Secret
                          then gives no keys, only the rest.
                      requesterPays:
                        type: boolean
                        description: >-
                          Whether the job agrees to pay for its requests, which a Requester Pays bucket
                          demands.
                      addressing:
                        type: string
                        enum:
                        - auto
                        - path
                        - virtual
                        description: >-
                          Whether a request names the bucket in its `path`, or in a `virtual` host name.
                          Unset or `auto`, it is the host name on AWS and the path at any `endpoint`.
                      kmsKeyId:
                        type: string
                        description: >-
                          The KMS key, by id, alias or ARN, with which the store encrypts all that the
                          job writes to this folder.
                        minLength: 1
                        maxLength: 2048
                        pattern: ^[!-~]+$
                      storageClass:
                        type: string
                        description: >-
                          The storage class of the parts, such as `STANDARD_IA`. The ledger and
                          `_SUCCESS` keep the bucket's default.
                        minLength: 1
                        maxLength: 63
                        pattern: ^[!-~]+$
                      format:
                        type: string
                        enum:
                        - lines
                        - csv
                        - parquet
                        - file
                        - json
                        - jsonl
                        description: >-
                          The default is `lines`, or `file` where a Stream command gets whole files. For
                          `csv` and `parquet`, each output line is a JSON object, and for `jsonl` any JSON
                          value. `json` is for input only.
                      compression:
                        type: string
                        enum:
                        - none
                        - gzip
                        - zstd
                        description: >-
                          The codec of the parts. The default is `zstd` for Parquet, which applies it to
                          its pages, and else `none`.
                      csv:
                        type: object
                        properties:
                          separator:
                            type: string
                            minLength: 1
                            maxLength: 1
                            description: The ASCII character between cells.
                            default: ","
                          header:
                            type: boolean
                            description: Whether each part starts with the columns' names.
                            default: true
                        description: "For `csv`: how the parts are laid out."
                        default:
                          separator: ","
                          header: true
                      schema:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              description: The column's name, which is its key in the mapper's JSON.
                              type: string
                              minLength: 1
                              maxLength: 255
                            type:
                              description: "One of `string`, `bool`, `int8` to `int64`, `uint8` to `uint64`, `float32`, `float64`, `decimal(P,S)`, `date`, `time`, `timestamp`, `timestamp_local`, `binary`, `json`, `list<TYPE>`, `struct<NAME: TYPE, ...>` and `map<TYPE, TYPE>`. Any column may be null."
                              type: string
                              minLength: 1
                              maxLength: 8192
                              default: string
                              pattern: >-
                                ^(\s*(((list|struct|map)<|([^\s:,<>"]+|"([^"\\]|\\.)*")\s*:)\s*)*(string|bool|u?int(8|16|32|64)|float(32|64)|decimal\([^()]*\)|date|time|timestamp|timestamp_local|binary|json)[\s>]*(,|$))+$
                          required:
                          - name
                        description: "For `csv` and `parquet`: the columns of every part, when a mapper makes the rows. `mapjob infer` prints one."
                        maxItems: 1000
                      partitionBy:
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 128
                        description: >-
                          The columns whose values name folders, as in
                          `day=2026-12-25/part-00000.parquet`. CSV and Parquet parts leave them out.
                        maxItems: 16
                      maxFileSize:
                        x-kubernetes-int-or-string: true
                        maxLength: 24
                        minimum: 1
                        pattern: ^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP]|e[0-9]{1,2})?$
                        description: >-
                          Goes on in a new file before one passes this size. The files are then
                          `part-00000-001` and on.
                      name:
                        type: string
                        description: "For `file`: each output's name, from its input's `{dir}` (below the input folder), `{name}`, `{stem}` and `{ext}`. The default is `{dir}/{name}`. The outputs of an archive's members lie in a folder of its name."
                        minLength: 1
                        maxLength: 512
                    required:
                    - path
                    description: A folder in S3, or a local one under `mapjob run`.
                    x-kubernetes-validations:
                    - rule: "has(self.path) ? has(oldSelf.path) && self.path == oldSelf.path : !has(oldSelf.path)"
                      fieldPath: .path
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.format) ? has(oldSelf.format) && self.format == oldSelf.format : !has(oldSelf.format)"
                      fieldPath: .format
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.format) && self.format == 'parquet' || (has(self.compression) ? self.compression : 'none') == (has(oldSelf.compression) ? oldSelf.compression : 'none')"
                      fieldPath: .compression
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.csv) ? has(oldSelf.csv) && self.csv == oldSelf.csv : !has(oldSelf.csv)"
                      fieldPath: .csv
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "(has(self.schema) ? self.schema : []) == (has(oldSelf.schema) ? oldSelf.schema : [])"
                      fieldPath: .schema
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "(has(self.partitionBy) ? self.partitionBy : []) == (has(oldSelf.partitionBy) ? oldSelf.partitionBy : [])"
                      fieldPath: .partitionBy
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.maxFileSize) ? has(oldSelf.maxFileSize) && self.maxFileSize == oldSelf.maxFileSize : !has(oldSelf.maxFileSize)"
                      fieldPath: .maxFileSize
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.name) ? has(oldSelf.name) && self.name == oldSelf.name : !has(oldSelf.name)"
                      fieldPath: .name
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                  database:
                    type: object
                    properties:
                      url:
                        type: string
                        description: "`postgres://USER@HOST/DATABASE` or `mysql://...`, with no password. It overrides the Secret's `uri`."
                        minLength: 1
                        maxLength: 1024
                      secretName:
                        type: string
                        description: >-
                          A Secret with `uri`, or with `username` and `password`, and optionally
                          `ca.crt`, and a client certificate as `tls.crt` and `tls.key`.
                        minLength: 1
                        maxLength: 253
                      table:
                        type: string
                        description: >-
                          The table, as `NAME` or `SCHEMA.NAME`. Each output line is a JSON object whose
                          keys are its columns.
                        minLength: 1
                        maxLength: 512
                      onConflict:
                        type: string
                        enum:
                        - Fail
                        - Ignore
                        - Update
                        description: "What to do with a row whose key is taken: fail the split, keep the old row, or update it."
                        default: Fail
                      create:
                        type: boolean
                        description: >-
                          Whether to create the table if it is absent, and to add the columns that it
                          lacks. No column is ever changed.
                      schema:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              description: The column's name, which is its key in the mapper's JSON.
                              type: string
                              minLength: 1
                              maxLength: 255
                            type:
                              description: "One of `string`, `bool`, `int8` to `int64`, `uint8` to `uint64`, `float32`, `float64`, `decimal(P,S)`, `date`, `time`, `timestamp`, `timestamp_local`, `binary`, `json`, `list<TYPE>`, `struct<NAME: TYPE, ...>` and `map<TYPE, TYPE>`. Any column may be null."
                              type: string
                              minLength: 1
                              maxLength: 8192
                              default: string
                          required:
                          - name
                        description: "For `create`: the columns, when a mapper makes the rows or the input has no types. `mapjob infer` prints one."
                        maxItems: 1000
                      primaryKey:
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 255
                        description: "For `create`: the columns of a new table's primary key. The default is the key of the table that the job copies."
                        maxItems: 16
                    required:
                    - table
                    description: A table of PostgreSQL, MySQL or MariaDB.
                    x-kubernetes-validations:
                    - rule: "has(self.url) ? has(oldSelf.url) && self.url == oldSelf.url : !has(oldSelf.url)"
                      fieldPath: .url
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.table) ? has(oldSelf.table) && self.table == oldSelf.table : !has(oldSelf.table)"
                      fieldPath: .table
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "has(self.create) ? has(oldSelf.create) && self.create == oldSelf.create : !has(oldSelf.create)"
                      fieldPath: .create
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "(has(self.schema) ? self.schema : []) == (has(oldSelf.schema) ? oldSelf.schema : [])"
                      fieldPath: .schema
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                    - rule: "(has(self.primaryKey) ? self.primaryKey : []) == (has(oldSelf.primaryKey) ? oldSelf.primaryKey : [])"
                      fieldPath: .primaryKey
                      message: >-
                        cannot change, since it decides the plan or the output's form; delete the job
                        and apply it again
                  ifExists:
                    type: string
                    enum:
                    - Fail
                    - Resume
                    - Replace
                    - ReplacePartitions
                    - Append
                    description: >-
                      What to do when the output was used before. `Resume` runs only the splits that
                      the earlier job left. `Replace` puts this job's output in the place of the
                      earlier one, and `ReplacePartitions` does so only in the partitions that it writes. A
                      table is otherwise appended to, but takes the same load again only with `Append`.
                      With `incremental`, `Replace` starts over, `Append` does so even if a table then
                      gets rows twice, and the others go on.
                    default: Fail
                  publish:
                    type: string
                    enum:
                    - AtEnd
                    - EachSplit
                    description: "When readers see the output: `AtEnd`, once all of it is committed and checked, or as `EachSplit` is committed. Unset, it is `AtEnd` where anything is replaced or `expect` is set."
                  expect:
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 512
                    description: >-
                      Conditions in jq on the job's counters, such as `.outputRecords >= 0.9 *
                      .previous.outputRecords`. Nothing is published unless all hold. Unset, an empty output
                      does not replace one that has records.
                    maxItems: 16
                  onMissingInput:
                    type: string
                    enum:
                    - Fail
                    - Ignore
                    description: >-
                      What to do when `Replace` would remove what incremental runs made of input that
                      this job does not read, such as deleted files. `Ignore` removes that output for
                      good. Unset, it is `Fail`.
                description: "Where to write: exactly one of `files` and `database`."
                x-kubernetes-validations:
                - rule: has(self.files) == has(oldSelf.files)
                  fieldPath: .files
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
                - rule: has(self.database) == has(oldSelf.database)
                  fieldPath: .database
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
                - rule: "has(self.publish) ? has(oldSelf.publish) && self.publish == oldSelf.publish : !has(oldSelf.publish)"
                  fieldPath: .publish
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
              incremental:
                type: object
                properties:
                  name:
                    type: string
                    description: >-
                      Which history of an output table this job continues. Unset, it is `default`,
                      and a run fails rather than pass over input that another job mapped with another
                      mapper. Stating it says that this is meant.
                    minLength: 1
                    maxLength: 253
                  onChange:
                    type: string
                    enum:
                    - Fail
                    - Ignore
                    - Replace
                    description: "For files: what to do when one that was read has another size or ETag. `Replace` maps it again and removes its old parts, and so gives each file splits of its own."
                    default: Fail
                  onRename:
                    type: string
                    enum:
                    - Fail
                    - Ignore
                    - Map
                    description: "For files: what to do with a new one that has the size and ETag of one that was read and is gone. `Ignore` passes over it, and `Map` takes it as new. Unset, it is `Fail`, or `Map` where each file has an output of its name."
                  maxFiles:
                    type: integer
                    format: int64
                    minimum: 1
                    description: "For files: the most that one run takes. The others are left to later runs."
                    maximum: 5000000
                  cursor:
                    type: string
                    description: "Required for a table: a column of numbers, dates or timestamps that rises with each new or changed row."
                    minLength: 1
                    maxLength: 255
                  lag:
                    type: string
                    maxLength: 24
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                    minLength: 2
                    description: "For a table: the longest time from a row's getting its cursor value to its commit. Newer rows are left to the next run. It is required on MySQL, on MariaDB, on a PostgreSQL standby, and for numbers that no sequence gives."
                  timeZone:
                    type: string
                    description: "Required for a cursor of dates, or of timestamps with no zone: the zone that they are in, such as `UTC` or `Asia/Tokyo`."
                    minLength: 1
                    maxLength: 64
                  onLateRows:
                    type: string
                    enum:
                    - Fail
                    - Ignore
                    description: "For a table: what to do when rows have appeared below the mark, where no run reads them. Unset, it is `Fail`."
                description: "Makes the job one of a series: it maps only what earlier runs into this output have not, and adds to the output. `incremental: {}` is enough for files."
                x-kubernetes-validations:
                - rule: "has(self.name) ? has(oldSelf.name) && self.name == oldSelf.name : !has(oldSelf.name)"
                  fieldPath: .name
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
                - rule: "has(self.cursor) ? has(oldSelf.cursor) && self.cursor == oldSelf.cursor : !has(oldSelf.cursor)"
                  fieldPath: .cursor
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
                - rule: "has(self.timeZone) ? has(oldSelf.timeZone) && self.timeZone == oldSelf.timeZone : !has(oldSelf.timeZone)"
                  fieldPath: .timeZone
                  message: >-
                    cannot change, since it decides the plan or the output's form; delete the job
                    and apply it again
              after:
                type: array
                items:
                  type: string
                  minLength: 1
                  maxLength: 253
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                description: >-
                  MapJobs of this namespace that must succeed before this one is planned. Under
                  `mapjob run` they are jobs of the same file. It may change while the job waits.
                maxItems: 256
              parallelism:
                type: integer
                format: int64
                minimum: 1
                description: The most pods that run at once. It may change while the job runs.
                maximum: 10000
                default: 8
              rateLimit:
                type: object
                properties:
                  count:
                    type: integer
                    format: int64
                    minimum: 1
                    description: How many are allowed in each period. They are spread evenly over it.
                    maximum: 1000000000
                  per:
                    type: string
                    maxLength: 24
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                    minLength: 2
                    description: The period.
                    default: 1s
                required:
                - count
                description: "One rate for the whole job: of requests for `mapper.http`, repeated ones included, and else of records. It may change while the job runs."
              splitsPerPod:
                type: integer
                format: int64
                minimum: 1
                description: >-
                  The most splits that a pod is started with, and runs in turn. Each is committed
                  on its own.
                maximum: 1000
                default: 1
              reusePods:
                type: boolean
                description: "Whether each pod asks for split after split until none is left. Unset, it is true for `mapper.python`, `mapper.http` and `protocol: Persistent`, unless `splitsPerPod` is above 1."
              maxAttempts:
                type: integer
                format: int64
                minimum: 1
                description: >-
                  How often a split is tried. Evictions, preemptions, lost nodes and outages do
                  not count.
                maximum: 100
                default: 4
              maxFailedSplits:
                x-kubernetes-int-or-string: true
                maxLength: 10
                minimum: 0
                maximum: 1000000
                pattern: ^([0-9]{1,6}|100%|[0-9]{1,2}(\.[0-9]+)?%)$
                description: "How many splits may fail for good with the job still succeeding: a count, or a percentage such as `2%`. A job whose every split fails in one way fails all the same."
                default: 0
              badRecords:
                type: object
                properties:
                  max:
                    type: integer
                    format: int64
                    minimum: 0
                    description: How many bad records the whole job may pass over.
                    default: 0
                  path:
                    type: string
                    description: >-
                      A folder that keeps the bad records, as JSON lines with their source, offset
                      and error.
                    minLength: 1
                    maxLength: 1024
                  secretName:
                    type: string
                    description: The Secret for `path`. The default is the output's.
                    minLength: 1
                    maxLength: 253
                  endpoint:
                    type: string
                    description: The S3 endpoint for `path`. The default is the output's.
                    minLength: 1
                    maxLength: 512
                  region:
                    type: string
                    description: The region for `path`. The default is the output's.
                    minLength: 1
                    maxLength: 63
                  anonymous:
                    type: boolean
                    description: >-
                      Whether requests for `path` are sent unsigned. The default is the output's,
                      unless `secretName` is set here.
                  requesterPays:
                    type: boolean
                    description: >-
                      Whether the job agrees to pay for its requests for `path`. The default is the
                      output's.
                  addressing:
                    type: string
                    enum:
                    - auto
                    - path
                    - virtual
                    description: Where a request for `path` names the bucket. The default is the output's.
                description: What to do with records that do not parse, are too long or crash the mapper.
                default:
                  max: 0
              progressTimeout:
                type: string
                maxLength: 24
                pattern: ^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                minLength: 2
                description: >-
                  An attempt fails after reading, writing and reporting nothing for this long.
                  `0s` turns the check off.
                default: 10m
              outageTimeout:
                type: string
                maxLength: 24
                pattern: ^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                minLength: 2
                description: >-
                  How long the job waits, spending no attempts, for a store, a database or
                  credentials that are away. Unset, a pod or `mapjob run` waits 15m and the operator
                  without limit. `0s` turns waiting off.
              maxMemory:
                x-kubernetes-int-or-string: true
                maxLength: 24
                minimum: 1
                pattern: ^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP]|e[0-9]{1,2})?$
                description: After an OOM kill, the split is retried with twice the memory, up to this.
              speculation:
                type: boolean
                description: >-
                  Starts a second attempt for a split that is far slower than the others. The
                  first commit wins.
                default: false
              suspend:
                type: boolean
                description: >-
                  Stops the job's pods and starts no more until it is false again. Committed
                  splits stay committed.
                default: false
              rerun:
                type: integer
                format: int64
                minimum: 0
                description: >-
                  Raise it to reopen a failed job for its uncommitted splits, and to apply a
                  changed `mapper`.
                maximum: 1000000
                default: 0
              activeDeadlineSeconds:
                type: integer
                format: int64
                minimum: 1
                description: >-
                  The job fails after running for this many seconds. The wait for `after` does
                  not count.
                maximum: 2147483647
              ttlSecondsAfterFinished:
                type: integer
                format: int64
                minimum: 0
                description: The MapJob is deleted this many seconds after it ends. Its output stays.
                maximum: 2147483647
              podTemplate:
                type: object
                properties:
                  metadata:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: Labels and annotations for the pods.
                    properties:
                      labels:
                        description: More labels for the pods.
                        type: object
                        maxProperties: 256
                        additionalProperties:
                          type: string
                      annotations:
                        description: More annotations for the pods.
                        type: object
                        maxProperties: 256
                        additionalProperties:
                          type: string
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: Any part of a pod's spec. It needs no `containers`.
                    properties:
                      restartPolicy:
                        description: "Reserved: it is always `Never`."
                        type: string
                        maxLength: 16
                      containers:
                        description: Settings for the container `mapper`, by that name.
                        type: array
                        maxItems: 32
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          properties:
                            name:
                              description: The container's name.
                              type: string
                              maxLength: 63
                            command:
                              description: Reserved in MapJob's own containers.
                              type: array
                              items:
                                type: string
                            args:
                              description: Reserved in MapJob's own containers.
                              type: array
                              items:
                                type: string
                      initContainers:
                        description: Settings for `install-runner`, and init containers or sidecars of your own.
                        type: array
                        maxItems: 32
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          properties:
                            name:
                              description: The container's name.
                              type: string
                              maxLength: 63
                            command:
                              description: Reserved in MapJob's own containers.
                              type: array
                              items:
                                type: string
                            args:
                              description: Reserved in MapJob's own containers.
                              type: array
                              items:
                                type: string
                description: >-
                  A partial pod, laid over MapJob's own. Named lists merge by name; the
                  containers are `mapper` and `install-runner`. Their commands, the restart policy and the
                  `mapjob.dev/` labels are reserved.
            required:
            - input
            - output
            description: >-
              Runs a program over every record of an input, split by split, and commits the
              output exactly once.
            x-kubernetes-validations:
            - rule: "!(((!(has(self.input) && has(self.input.files)) && !(has(self.input) && has(self.input.database))) && !(has(self.input) && has(self.input.custom))) || (((has(self.input) && has(self.input.files)) && ((has(self.input) && has(self.input.database)) || (has(self.input) && has(self.input.custom)))) || ((has(self.input) && has(self.input.database)) && (has(self.input) && has(self.input.custom)))))"
              fieldPath: .input
              message: set exactly one of files, database and custom
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.members) && size(self.input.files.members) > 0) && !(has(self.input) && has(self.input.files) && has(self.input.files.archives) && self.input.files.archives == true))"
              fieldPath: .input.files.members
              message: "needs `archives: true`"
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.delimiter)) && !(has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"lines\"))"
              fieldPath: .input.files.delimiter
              message: applies to format lines only; for csv, set csv.separator
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.loneCr)) && !((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"lines\") && !(has(self.input) && has(self.input.files) && has(self.input.files.delimiter))))"
              fieldPath: .input.files.loneCr
              message: applies only to format lines with no delimiter
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.pattern)) && !(has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"lines\"))"
              fieldPath: .input.files.pattern
              message: applies to format lines only
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.partitionColumns) && self.input.files.partitionColumns == true) && !(((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"csv\") || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\")) || (has(self.input) && has(self.input.files) && has(self.input.files.pattern))) || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"json\")) || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"jsonl\")))"
              fieldPath: .input.files.partitionColumns
              message: applies to formats csv, parquet, json and jsonl, and to lines with a pattern
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.pathColumn)) && !(((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"csv\") || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\")) || (has(self.input) && has(self.input.files) && has(self.input.files.pattern))) || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"json\")) || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"jsonl\")))"
              fieldPath: .input.files.pathColumn
              message: applies to formats csv, parquet, json and jsonl, and to lines with a pattern
            - rule: "!((((((((((((((((has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.separator) && self.input.files.csv.separator != \"auto\") && !(has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.separator) && self.input.files.csv.separator == \",\")) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.quote) && self.input.files.csv.quote != \"\\\"\")) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.escape))) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.comment))) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.header) && self.input.files.csv.header != true)) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.skipRows) && self.input.files.csv.skipRows != 0)) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.multiline) && self.input.files.csv.multiline != true)) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.keepEmptyRows) && self.input.files.csv.keepEmptyRows != false)) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.nullValues) && size(self.input.files.csv.nullValues) > 0)) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.trustHeader))) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.trustQuotes))) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.repeatedHeader))) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.unitsRow))) || (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.totalsRow))) && !(has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"csv\"))"
              fieldPath: .input.files.csv
              message: applies to format csv only
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.columns) && size(self.input.files.columns) > 0) && !(!(has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"lines\") && !(has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\")))"
              fieldPath: .input.files.columns
              message: applies to formats csv, parquet, json and jsonl only
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.encoding) && self.input.files.encoding != \"utf-8\") && !(!(has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\") && !(has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\")))"
              fieldPath: .input.files.encoding
              message: applies to formats lines, csv, json and jsonl only
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.compression) && self.input.files.compression != \"auto\") && !((!(has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\") && !(has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\")) || (has(self.input) && has(self.input.files) && has(self.input.files.compression) && self.input.files.compression == \"none\")))"
              fieldPath: .input.files.compression
              message: applies to formats lines, csv, json and jsonl only
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.maxRecordSize) && self.input.files.maxRecordSize != \"64Mi\") && (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\"))"
              fieldPath: .input.files.maxRecordSize
              message: does not apply to format file
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.maxRecordSize) && self.input.files.maxRecordSize != \"64Mi\") && !((!((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\") && (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"parquet\")) || ((((((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.jq))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.python))) || (has(self.mapper) && has(self.mapper.grep))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((((((has(entry.command) && size(entry.command) > 0) || (has(entry.replace))) || (has(entry.jq))) || (has(entry.http))) || (has(entry.python))) || (has(entry.grep)))))) && !(((((has(self.mapper) && has(self.mapper.jq)) || (has(self.mapper) && has(self.mapper.grep))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((has(entry.jq)) || (has(entry.grep)))))) && !(((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.python))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((((has(entry.command) && size(entry.command) > 0) || (has(entry.replace))) || (has(entry.http))) || (has(entry.python))))))) && ((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"csv\") || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\")) || (has(self.input) && has(self.input.files) && has(self.input.files.pattern))) || (((has(self.input) && has(self.input.database)) && (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"parquet\")) && !((has(self.mapper) && has(self.mapper.grep)) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(entry.grep)))))))))) || (has(self.output) && has(self.output.files) && has(self.output.files.schema) && size(self.output.files.schema) > 0)))"
              fieldPath: .input.files.maxRecordSize
              message: does not apply to a plain copy of Parquet, whose rows never become text
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.splitSize) && (quantity(string(self.input.files.splitSize)).isLessThan(quantity('0.5')) || !quantity(string(self.input.files.splitSize)).isLessThan(quantity('9e18'))))"
              fieldPath: .input.files.splitSize
              message: must be a size of at least 1 byte, such as 128Mi
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.maxRecordSize) && (quantity(string(self.input.files.maxRecordSize)).isLessThan(quantity('0.5')) || !quantity(string(self.input.files.maxRecordSize)).isLessThan(quantity('9e18'))))"
              fieldPath: .input.files.maxRecordSize
              message: must be a size of at least 1 byte, such as 128Mi
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.separator) && self.input.files.csv.separator.matches(\"[\\\\x00\\\"\\\\r\\\\n]|[^\\\\x00-\\\\x7f]\"))"
              fieldPath: .input.files.csv.separator
              message: must be one ASCII character other than a quote or a line end
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.separator) && self.input.files.csv.separator != \"auto\") && (has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.separator) && self.input.files.csv.separator.matches(\"(?s)..\")))"
              fieldPath: .input.files.csv.separator
              message: must be auto or one character
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.quote) && self.input.files.csv.quote.matches(\"[^!-~]\"))"
              fieldPath: .input.files.csv.quote
              message: must be one visible ASCII character
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.escape) && self.input.files.csv.escape.matches(\"[^!-~]\"))"
              fieldPath: .input.files.csv.escape
              message: must be one visible ASCII character
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.csv) && has(self.input.files.csv.comment) && self.input.files.csv.comment.matches(\"[^!-~]\"))"
              fieldPath: .input.files.csv.comment
              message: must be one visible ASCII character
            - rule: "!(((has(self.input) && has(self.input.database) && has(self.input.database.table)) && (has(self.input) && has(self.input.database) && has(self.input.database.query))) || (((has(self.input) && has(self.input.database)) && !(has(self.input) && has(self.input.database) && has(self.input.database.table))) && !(has(self.input) && has(self.input.database) && has(self.input.database.query))))"
              fieldPath: .input.database
              message: set exactly one of table and query
            - rule: "!((has(self.input) && has(self.input.database) && has(self.input.database.splits)) && (has(self.input) && has(self.input.database) && has(self.input.database.rowsPerSplit)))"
              fieldPath: .input.database.splits
              message: set either splits or rowsPerSplit, not both
            - rule: "!(((has(self.input) && has(self.input.database) && has(self.input.database.query)) && (((has(self.input) && has(self.input.database) && has(self.input.database.splits)) && !(has(self.input) && has(self.input.database) && has(self.input.database.splits) && self.input.database.splits == 1)) || ((has(self.input) && has(self.input.database) && has(self.input.database.rowsPerSplit)) && !(has(self.input) && has(self.input.database) && has(self.input.database.rowsPerSplit) && self.input.database.rowsPerSplit == 1000000)))) && !(has(self.input) && has(self.input.database) && has(self.input.database.splitBy) && size(self.input.database.splitBy) > 0))"
              fieldPath: .input.database.splitBy
              message: is required to cut a query into splits
            - rule: "!((has(self.input) && has(self.input.database) && has(self.input.database.consistency) && self.input.database.consistency != \"PerSplit\") && (has(self.input) && has(self.input.database) && has(self.input.database.url) && self.input.database.url.matches(\"^(mysql|mariadb):\")))"
              fieldPath: .input.database.consistency
              message: "Snapshot needs PostgreSQL: MySQL and MariaDB cannot share a snapshot between connections"
            - rule: "!((has(self.input) && has(self.input.custom) && has(self.input.custom.image) && (has(self.mapper) && has(self.mapper.image) && self.input.custom.image != self.mapper.image)) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(self.input) && has(self.input.custom) && has(self.input.custom.image) && (has(entry.image) && self.input.custom.image != entry.image)))))"
              fieldPath: .input.custom.image
              message: must be mapper.image, since a task reads and maps in one container
            - rule: "!(has(self.input) && has(self.input.custom) && has(self.input.custom.env) && self.input.custom.env.exists(item, ((has(item.value)) && (has(item.valueFrom)))))"
              fieldPath: .input.custom.env
              message: a variable has either value or valueFrom, not both
            - rule: "!((has(self.input) && has(self.input.locality) && size(self.input.locality) > 0) && (has(self.input) && has(self.input.custom)))"
              fieldPath: .input.locality
              message: does not apply to custom; print nodeLabels with each split
            - rule: "!((((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) && (((has(self.mapper) && has(self.mapper.grep)) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.jq)))) || ((has(self.mapper) && has(self.mapper.grep)) && ((has(self.mapper) && has(self.mapper.replace)) || (has(self.mapper) && has(self.mapper.jq))))) || ((has(self.mapper) && has(self.mapper.replace)) && (has(self.mapper) && has(self.mapper.jq)))) || ((has(self.mapper) && has(self.mapper.http)) && ((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.grep))) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.jq))))) || ((has(self.mapper) && has(self.mapper.python)) && (((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.jq))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.grep)))))"
              fieldPath: .mapper
              message: set only one of command, python, http, grep, replace and jq
            - rule: "!((has(self.mapper)) && !((((((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.jq))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.python))) || (has(self.mapper) && has(self.mapper.grep))) || (has(self.mapper) && has(self.mapper.resources))) || (has(self.mapper) && has(self.mapper.env) && size(self.mapper.env) > 0)))"
              fieldPath: .mapper
              message: >-
                set one of command, python, http, grep, replace and jq, or leave mapper out to
                pass records through
            - rule: "!(((has(self.mapper) && has(self.mapper.python) && has(self.mapper.python.source)) && (has(self.mapper) && has(self.mapper.python) && has(self.mapper.python.file))) || (((has(self.mapper) && has(self.mapper.python)) && !(has(self.mapper) && has(self.mapper.python) && has(self.mapper.python.source))) && !(has(self.mapper) && has(self.mapper.python) && has(self.mapper.python.file))))"
              fieldPath: .mapper.python
              message: set exactly one of source and file
            - rule: "!((has(self.mapper) && has(self.mapper.image)) && !((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.python))))"
              fieldPath: .mapper.image
              message: needs a command or python; built-in mappers run in MapJob's own image
            - rule: "!((has(self.mapper) && has(self.mapper.processes) && self.mapper.processes != 1) && !((((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.jq))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.python))) || (has(self.mapper) && has(self.mapper.grep))))"
              fieldPath: .mapper.processes
              message: needs a mapper; records that pass through take one thread
            - rule: "!((has(self.mapper) && has(self.mapper.journal)) && !((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.http))))"
              fieldPath: .mapper.journal
              message: applies to http and python only
            - rule: "!((has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol != \"Stream\") && !(has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0))"
              fieldPath: .mapper.protocol
              message: Native and Persistent need a command
            - rule: "!((has(self.mapper) && has(self.mapper.runnerPath)) && !(((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) && !(has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Native\")) || (has(self.mapper) && has(self.mapper.python))))"
              fieldPath: .mapper.runnerPath
              message: applies to python, and to a command that is not Native
            - rule: "!((has(self.mapper) && has(self.mapper.keys) && self.mapper.keys != false) && !((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) && !(has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Native\")))"
              fieldPath: .mapper.keys
              message: applies only to a command that reads records on stdin
            - rule: "!((has(self.mapper) && has(self.mapper.perFile) && self.mapper.perFile != true) && !((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) && !(has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Native\")))"
              fieldPath: .mapper.perFile
              message: applies only to a command that reads records on stdin
            - rule: "!(has(self.mapper) && has(self.mapper.env) && self.mapper.env.exists(item, ((has(item.value)) && (has(item.valueFrom)))))"
              fieldPath: .mapper.env
              message: a variable has either value or valueFrom, not both
            - rule: "!((has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.url)) && !(has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.url) && self.mapper.http.url.matches(\"^(?i:https?)://[^/?#][^#]*$\")))"
              fieldPath: .mapper.http.url
              message: "must start with http:// or https://, and hold no #"
            - rule: "!(has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.url) && self.mapper.http.url.matches(\"^[^/]*//[^/?]*@\"))"
              fieldPath: .mapper.http.url
              message: cannot hold a user or a password; send a header from a Secret
            - rule: "!((has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.body) && self.mapper.http.body != \".\") && ((has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.method) && self.mapper.http.method == \"GET\") || (has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.method) && self.mapper.http.method == \"DELETE\")))"
              fieldPath: .mapper.http.body
              message: does not apply to GET and DELETE; put the record in urlFrom
            - rule: "!(((has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.method) && self.mapper.http.method == \"GET\") || (has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.method) && self.mapper.http.method == \"DELETE\")) && !(has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.urlFrom)))"
              fieldPath: .mapper.http.urlFrom
              message: is required for GET and DELETE, or every request would be the same
            - rule: "!(has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.headers) && self.mapper.http.headers.exists(item, (((has(item.value)) && (has(item.valueFrom))) || (!(has(item.value)) && !(has(item.valueFrom))))))"
              fieldPath: .mapper.http.headers
              message: a header has exactly one of value and valueFrom
            - rule: "!(has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.headers) && self.mapper.http.headers.exists(item, (has(item.name) && item.name.matches(\"^(?i:content-length|transfer-encoding|connection|accept-encoding|idempotency-key)$\"))))"
              fieldPath: .mapper.http.headers
              message: >-
                Content-Length, Transfer-Encoding, Connection, Accept-Encoding and
                Idempotency-Key are set by MapJob
            - rule: "!(((has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.ca) && has(self.mapper.http.ca.value)) && (has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.ca) && has(self.mapper.http.ca.valueFrom))) || (((has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.ca)) && !(has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.ca) && has(self.mapper.http.ca.value))) && !(has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.ca) && has(self.mapper.http.ca.valueFrom))))"
              fieldPath: .mapper.http.ca
              message: set exactly one of value and valueFrom
            - rule: "!((has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.ca)) && !(has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.url) && self.mapper.http.url.matches(\"^(?i:https)://\")))"
              fieldPath: .mapper.http.ca
              message: applies to an https:// url only
            - rule: "!(has(self.mapper) && has(self.mapper.http) && has(self.mapper.http.maxReplySize) && (quantity(string(self.mapper.http.maxReplySize)).isLessThan(quantity('0.5')) || !quantity(string(self.mapper.http.maxReplySize)).isLessThan(quantity('9e18'))))"
              fieldPath: .mapper.http.maxReplySize
              message: must be a size of at least 1 byte, such as 128Mi
            - rule: "!((has(self.mapper) && has(self.mapper.processes) && self.mapper.processes != 1) && (has(self.mapper) && has(self.mapper.http)))"
              fieldPath: .mapper.processes
              message: does not apply to http; set mapper.http.concurrency
            - rule: "!((!(has(self.mappers) && size(self.mappers) > 0) && ((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\") && !(((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Persistent\")) || ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].python)) || (has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Persistent\")))))) && !((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) && !(has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Native\")))"
              fieldPath: .mapper.command
              message: format file needs python, or a command with protocol Stream or Persistent
            - rule: "!((has(self.mapper) && has(self.mapper.keys) && self.mapper.keys != false) && ((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\") && !(((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Persistent\")) || ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].python)) || (has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Persistent\"))))))"
              fieldPath: .mapper.keys
              message: applies only to a command that reads records on stdin
            - rule: "!((has(self.mapper) && has(self.mapper.perFile) && self.mapper.perFile != true) && ((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\") && !(((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Persistent\")) || ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].python)) || (has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Persistent\"))))))"
              fieldPath: .mapper.perFile
              message: applies only to a command that reads records on stdin
            - rule: "!((has(self.mapper) && has(self.mapper.processes) && self.mapper.processes != 1) && ((!(has(self.output) && has(self.output.files) && has(self.output.files.schema) && size(self.output.files.schema) > 0) && (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"parquet\")) && (((((has(self.mapper) && has(self.mapper.jq)) || (has(self.mapper) && has(self.mapper.grep))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((has(entry.jq)) || (has(entry.grep)))))) && !(((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.python))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((((has(entry.command) && size(entry.command) > 0) || (has(entry.replace))) || (has(entry.http))) || (has(entry.python))))))) && ((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"csv\") || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\")) || (has(self.input) && has(self.input.files) && has(self.input.files.pattern))) || (((has(self.input) && has(self.input.database)) && (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"parquet\")) && !((has(self.mapper) && has(self.mapper.grep)) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(entry.grep))))))))))"
              fieldPath: .mapper.processes
              message: >-
                does not apply where Parquet parts keep the input's types; lower splitSize
                instead
            - rule: "!((has(self.mappers) && size(self.mappers) > 0) && (has(self.mapper)))"
              fieldPath: .mappers
              message: set either mapper or mappers, not both
            - rule: "!((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, !((((((has(entry.command) && size(entry.command) > 0) || (has(entry.replace))) || (has(entry.jq))) || (has(entry.http))) || (has(entry.python))) || (has(entry.grep)))))"
              fieldPath: .mappers
              message: each needs one of command, python, http, grep, replace and jq
            - rule: "!(has(self.mappers) && self.mappers.exists(a, self.mappers.exists(b, has(a.image) && has(b.image) && a.image != b.image)))"
              fieldPath: .mappers
              message: must have one image among them, since they share a container
            - rule: "!((has(self.mappers) && self.mappers.exists(a, self.mappers.exists(b, has(a.runnerPath) && has(b.runnerPath) && a.runnerPath != b.runnerPath))) || (((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(entry.protocol) && entry.protocol == \"Native\"))) && ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(entry.runnerPath))))))"
              fieldPath: .mappers
              message: "must have one runner among them: one runnerPath, or a Native command"
            - rule: "!(((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\") && !(((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Persistent\")) || ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].python)) || (has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Persistent\"))))) && ((has(self.mappers) && size(self.mappers) > 0) && !((has(self.mappers[0].command) && size(self.mappers[0].command) > 0) && !(has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Native\"))))"
              fieldPath: .mappers
              message: >-
                with format file, the first must be python, or a command with protocol Stream
                or Persistent
            - rule: "!(((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\") && !(((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Persistent\")) || ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].python)) || (has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Persistent\"))))) && ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].keys) && self.mappers[0].keys != false) || (has(self.mappers[0].perFile) && self.mappers[0].perFile != true))))"
              fieldPath: .mappers
              message: keys and perFile apply only to a command that reads records on stdin
            - rule: "!(((!(has(self.output) && has(self.output.files) && has(self.output.files.schema) && size(self.output.files.schema) > 0) && (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"parquet\")) && (((((has(self.mapper) && has(self.mapper.jq)) || (has(self.mapper) && has(self.mapper.grep))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((has(entry.jq)) || (has(entry.grep)))))) && !(((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.python))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((((has(entry.command) && size(entry.command) > 0) || (has(entry.replace))) || (has(entry.http))) || (has(entry.python))))))) && ((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"csv\") || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\")) || (has(self.input) && has(self.input.files) && has(self.input.files.pattern))) || (((has(self.input) && has(self.input.database)) && (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"parquet\")) && !((has(self.mapper) && has(self.mapper.grep)) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(entry.grep))))))))) && ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(entry.processes) && entry.processes != 1))))"
              fieldPath: .mappers
              message: >-
                processes does not apply where Parquet parts keep the input's types; lower
                splitSize instead
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"file\") && (has(self.mappers) && size(self.mappers) > 1))"
              fieldPath: .output.files.format
              message: several mappers make lines or rows; to make a file of each file, use one
            - rule: "!(((has(self.output) && has(self.output.files)) && (has(self.output) && has(self.output.database))) || (((has(self.output)) && !(has(self.output) && has(self.output.files))) && !(has(self.output) && has(self.output.database))))"
              fieldPath: .output
              message: set exactly one of files and database
            - rule: "!(((has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"file\") && (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\")) && !((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\") && !(((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Persistent\")) || ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].python)) || (has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Persistent\"))))))"
              fieldPath: .output.files.format
              message: >-
                python and Persistent mappers make lines or rows; to make a file of each file,
                use protocol Stream
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"file\") && !(has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\"))"
              fieldPath: .output.files.format
              message: file needs input of format file
            - rule: "!(has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"json\")"
              fieldPath: .output.files.format
              message: json is for input; jsonl writes each record as a line of JSON
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.name)) && !(((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\") && !(((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Persistent\")) || ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].python)) || (has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Persistent\"))))) && !(has(self.mappers) && size(self.mappers) > 1)) && !(has(self.output) && has(self.output.database))) && (!(has(self.output) && has(self.output.files) && has(self.output.files.format)) || (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"file\"))))"
              fieldPath: .output.files.name
              message: applies to format file only
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.compression)) && !(!(((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\") && !(((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Persistent\")) || ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].python)) || (has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Persistent\"))))) && !(has(self.mappers) && size(self.mappers) > 1)) && !(has(self.output) && has(self.output.database))) && (!(has(self.output) && has(self.output.files) && has(self.output.files.format)) || (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"file\"))) || (has(self.output) && has(self.output.files) && has(self.output.files.compression) && self.output.files.compression == \"none\")))"
              fieldPath: .output.files.compression
              message: does not apply to format file; the command makes each file
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.csv) && (self.output.files.csv.separator != \",\" || self.output.files.csv.header != true)) && !(has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"csv\"))"
              fieldPath: .output.files.csv
              message: applies to format csv only
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.schema) && size(self.output.files.schema) > 0) && !((has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"csv\") || (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"parquet\")))"
              fieldPath: .output.files.schema
              message: applies to formats csv and parquet only
            - rule: "!((!(has(self.output) && has(self.output.files) && has(self.output.files.schema) && size(self.output.files.schema) > 0) && !(((((has(self.mapper) && has(self.mapper.jq)) || (has(self.mapper) && has(self.mapper.grep))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((has(entry.jq)) || (has(entry.grep)))))) && !(((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.python))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((((has(entry.command) && size(entry.command) > 0) || (has(entry.replace))) || (has(entry.http))) || (has(entry.python))))))) && ((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"csv\") || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\")) || (has(self.input) && has(self.input.files) && has(self.input.files.pattern))) || (((has(self.input) && has(self.input.database)) && (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"parquet\")) && !((has(self.mapper) && has(self.mapper.grep)) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(entry.grep))))))))) && (((has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"csv\") && ((((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.jq))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.python))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (((((has(entry.command) && size(entry.command) > 0) || (has(entry.replace))) || (has(entry.jq))) || (has(entry.http))) || (has(entry.python))))))) || ((has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"parquet\") && ((((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.jq))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.grep))) || ((has(self.mappers) && size(self.mappers) > 0) && (((((has(self.mappers[size(self.mappers) - 1].command) && size(self.mappers[size(self.mappers) - 1].command) > 0) || (has(self.mappers[size(self.mappers) - 1].replace))) || (has(self.mappers[size(self.mappers) - 1].jq))) || (has(self.mappers[size(self.mappers) - 1].http))) || (has(self.mappers[size(self.mappers) - 1].grep))))))))"
              fieldPath: .output.files.schema
              message: >-
                is required when a mapper makes the rows, so that all parts have the same
                columns; `mapjob infer` prints one
            - rule: "!(((!(has(self.output) && has(self.output.files) && has(self.output.files.schema) && size(self.output.files.schema) > 0) && (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"parquet\")) && !((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"csv\") || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\")) || (has(self.input) && has(self.input.files) && has(self.input.files.pattern))) || (has(self.input) && has(self.input.database)))) && !((has(self.mapper) && has(self.mapper.python)) || ((has(self.mappers) && size(self.mappers) > 0) && (has(self.mappers[size(self.mappers) - 1].python)))))"
              fieldPath: .output.files.schema
              message: is required to make parquet from lines or JSON; `mapjob infer` prints one
            - rule: "!((has(self.output) && has(self.output.database) && has(self.output.database.schema) && size(self.output.database.schema) > 0) && !(has(self.output) && has(self.output.database) && has(self.output.database.create)))"
              fieldPath: .output.database.schema
              message: "applies with create: true only"
            - rule: "!((has(self.output) && has(self.output.database) && has(self.output.database.primaryKey) && size(self.output.database.primaryKey) > 0) && !(has(self.output) && has(self.output.database) && has(self.output.database.create)))"
              fieldPath: .output.database.primaryKey
              message: "applies with create: true only"
            - rule: "!(((has(self.output) && has(self.output.database) && has(self.output.database.create)) && !(has(self.output) && has(self.output.database) && has(self.output.database.schema) && size(self.output.database.schema) > 0)) && !(((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"csv\") || (has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"parquet\")) || (has(self.input) && has(self.input.files) && has(self.input.files.pattern))) || (has(self.input) && has(self.input.database))) && !(((((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) || (has(self.mapper) && has(self.mapper.replace))) || (has(self.mapper) && has(self.mapper.http))) || (has(self.mapper) && has(self.mapper.python))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((((has(entry.command) && size(entry.command) > 0) || (has(entry.replace))) || (has(entry.http))) || (has(entry.python))))))))"
              fieldPath: .output.database.schema
              message: >-
                is required to create a table from lines, JSON or the rows that a mapper makes;
                `mapjob infer` prints one
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.partitionBy) && size(self.output.files.partitionBy) > 0) && (((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\") && !(((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Persistent\")) || ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].python)) || (has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Persistent\"))))) && !(has(self.mappers) && size(self.mappers) > 1)) && !(has(self.output) && has(self.output.database))) && (!(has(self.output) && has(self.output.files) && has(self.output.files.format)) || (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"file\"))))"
              fieldPath: .output.files.partitionBy
              message: does not apply to format file; set output.files.name
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.maxFileSize)) && (((((has(self.input) && has(self.input.files) && has(self.input.files.format) && self.input.files.format == \"file\") && !(((has(self.mapper) && has(self.mapper.python)) || (has(self.mapper) && has(self.mapper.protocol) && self.mapper.protocol == \"Persistent\")) || ((has(self.mappers) && size(self.mappers) > 0) && ((has(self.mappers[0].python)) || (has(self.mappers[0].protocol) && self.mappers[0].protocol == \"Persistent\"))))) && !(has(self.mappers) && size(self.mappers) > 1)) && !(has(self.output) && has(self.output.database))) && (!(has(self.output) && has(self.output.files) && has(self.output.files.format)) || (has(self.output) && has(self.output.files) && has(self.output.files.format) && self.output.files.format == \"file\"))))"
              fieldPath: .output.files.maxFileSize
              message: does not apply to format file
            - rule: "!(has(self.output) && has(self.output.files) && has(self.output.files.maxFileSize) && (quantity(string(self.output.files.maxFileSize)).isLessThan(quantity('0.5')) || !quantity(string(self.output.files.maxFileSize)).isLessThan(quantity('9e18'))))"
              fieldPath: .output.files.maxFileSize
              message: must be a size of at least 1 byte, such as 128Mi
            - rule: "!(has(self.output) && has(self.output.files) && has(self.output.files.csv) && has(self.output.files.csv.separator) && self.output.files.csv.separator.matches(\"[\\\\x00\\\"\\\\r\\\\n]|[^\\\\x00-\\\\x7f]\"))"
              fieldPath: .output.files.csv.separator
              message: must be one ASCII character other than a quote or a line end
            - rule: "!((((has(self.output) && has(self.output.database)) && (has(self.output) && has(self.output.ifExists) && self.output.ifExists == \"Replace\")) && (has(self.output) && has(self.output.publish) && self.output.publish == \"EachSplit\")) && !(has(self.incremental)))"
              fieldPath: .output.publish
              message: >-
                must be AtEnd with Replace into a table, whose rows are replaced by one
                transaction
            - rule: "!((has(self.output) && has(self.output.files)) && (has(self.output) && has(self.output.ifExists) && self.output.ifExists == \"Append\"))"
              fieldPath: .output.ifExists
              message: Append applies to a table only; to add to a folder, set incremental
            - rule: "!((has(self.output) && has(self.output.ifExists) && self.output.ifExists == \"ReplacePartitions\") && (!(has(self.output) && has(self.output.files) && has(self.output.files.partitionBy) && size(self.output.files.partitionBy) > 0) || (has(self.incremental))))"
              fieldPath: .output.ifExists
              message: ReplacePartitions needs output.files.partitionBy, and a job without incremental
            - rule: "!((has(self.output) && has(self.output.publish) && self.output.publish == \"EachSplit\") && ((has(self.output) && has(self.output.expect) && size(self.output.expect) > 0) || (has(self.output) && has(self.output.ifExists) && self.output.ifExists == \"ReplacePartitions\")))"
              fieldPath: .output.publish
              message: >-
                must be AtEnd with expect or ReplacePartitions, which need the whole output
                before any of it is seen
            - rule: "!((has(self.incremental) && has(self.incremental.onChange) && self.incremental.onChange != \"Fail\") && !(has(self.input) && has(self.input.files)))"
              fieldPath: .incremental.onChange
              message: applies to files only; a cursor that rises with each change covers rows
            - rule: "!((has(self.incremental) && has(self.incremental.onRename)) && !(has(self.input) && has(self.input.files)))"
              fieldPath: .incremental.onRename
              message: applies to files only
            - rule: "!((has(self.incremental) && has(self.incremental.maxFiles)) && !(has(self.input) && has(self.input.files)))"
              fieldPath: .incremental.maxFiles
              message: applies to files only
            - rule: "!((has(self.incremental) && has(self.incremental.cursor)) && !(has(self.input) && has(self.input.database)))"
              fieldPath: .incremental.cursor
              message: applies to a table or query only; files are known by path, size and ETag
            - rule: "!((has(self.incremental) && has(self.incremental.timeZone)) && !(has(self.input) && has(self.input.database)))"
              fieldPath: .incremental.timeZone
              message: applies to a table or query only
            - rule: "!((has(self.incremental) && has(self.incremental.onLateRows)) && !(has(self.input) && has(self.input.database)))"
              fieldPath: .incremental.onLateRows
              message: applies to a table or query only
            - rule: "!((has(self.incremental) && has(self.incremental.lag)) && !(has(self.input) && has(self.input.database)))"
              fieldPath: .incremental.lag
              message: applies to a table or query only
            - rule: "!(((has(self.incremental)) && (has(self.input) && has(self.input.database))) && !(has(self.incremental) && has(self.incremental.cursor)))"
              fieldPath: .incremental.cursor
              message: "is required for a table or query: name a column that rises, such as id or updated_at"
            - rule: "!((((has(self.incremental) && has(self.incremental.onChange) && self.incremental.onChange == \"Replace\") && (has(self.input) && has(self.input.files))) && (has(self.output) && has(self.output.database))) && !(has(self.output) && has(self.output.database) && has(self.output.database.onConflict) && self.output.database.onConflict == \"Update\"))"
              fieldPath: .incremental.onChange
              message: "Replace into a table needs output.database.onConflict: Update, since rows are never removed"
            - rule: "!((has(self.input) && has(self.input.limit)) && (has(self.incremental)))"
              fieldPath: .input.limit
              message: >-
                does not apply with incremental; set incremental.maxFiles, or try the job with
                `mapjob run --limit`
            - rule: "!((has(self.input) && has(self.input.database) && has(self.input.database.consistency) && self.input.database.consistency != \"PerSplit\") && (has(self.incremental)))"
              fieldPath: .input.database.consistency
              message: >-
                Snapshot does not apply with incremental, since a snapshot would miss the rows
                that a run waits for
            - rule: "!((has(self.reusePods) && self.reusePods == true) && (has(self.splitsPerPod) && self.splitsPerPod != 1))"
              fieldPath: .reusePods
              message: >-
                cannot be true with splitsPerPod above 1; a reused pod takes as many splits as
                it can
            - rule: "!((has(self.rateLimit) && has(self.rateLimit.per) && self.rateLimit.per != \"1s\") && !(has(self.rateLimit) && has(self.rateLimit.per) && self.rateLimit.per.matches(\"[1-9]\")))"
              fieldPath: .rateLimit.per
              message: must be longer than 0s
            - rule: "!(has(self.maxMemory) && (quantity(string(self.maxMemory)).isLessThan(quantity('0.5')) || !quantity(string(self.maxMemory)).isLessThan(quantity('9e18'))))"
              fieldPath: .maxMemory
              message: must be a size of at least 1 byte, such as 128Mi
            - rule: "!((has(self.maxMemory) && (has(self.mapper) && has(self.mapper.resources) && has(self.mapper.resources.limits) && 'memory' in self.mapper.resources.limits && quantity(string(self.maxMemory)).isLessThan(quantity(string(self.mapper.resources.limits['memory']))))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(self.maxMemory) && (has(entry.resources) && has(entry.resources.limits) && 'memory' in entry.resources.limits && quantity(string(self.maxMemory)).isLessThan(quantity(string(entry.resources.limits['memory']))))))))"
              fieldPath: .maxMemory
              message: cannot be less than mapper.resources.limits.memory
            - rule: "!((has(self.badRecords) && has(self.badRecords.secretName)) && !(has(self.badRecords) && has(self.badRecords.path)))"
              fieldPath: .badRecords.secretName
              message: needs badRecords.path
            - rule: "!((has(self.badRecords) && has(self.badRecords.endpoint)) && !(has(self.badRecords) && has(self.badRecords.path)))"
              fieldPath: .badRecords.endpoint
              message: needs badRecords.path
            - rule: "!((has(self.badRecords) && has(self.badRecords.region)) && !(has(self.badRecords) && has(self.badRecords.path)))"
              fieldPath: .badRecords.region
              message: needs badRecords.path
            - rule: "!((has(self.badRecords) && has(self.badRecords.anonymous)) && !(has(self.badRecords) && has(self.badRecords.path)))"
              fieldPath: .badRecords.anonymous
              message: needs badRecords.path
            - rule: "!((has(self.badRecords) && has(self.badRecords.requesterPays)) && !(has(self.badRecords) && has(self.badRecords.path)))"
              fieldPath: .badRecords.requesterPays
              message: needs badRecords.path
            - rule: "!((has(self.badRecords) && has(self.badRecords.addressing)) && !(has(self.badRecords) && has(self.badRecords.path)))"
              fieldPath: .badRecords.addressing
              message: needs badRecords.path
            - rule: "!((has(self.input) && has(self.input.database)) && !((has(self.input) && has(self.input.database) && has(self.input.database.url)) || (has(self.input) && has(self.input.database) && has(self.input.database.secretName))))"
              fieldPath: .input.database
              message: set url, or a secretName whose Secret has the key uri
            - rule: "!((has(self.input) && has(self.input.database) && has(self.input.database.url)) && !(has(self.input) && has(self.input.database) && has(self.input.database.url) && self.input.database.url.matches(\"^(postgres|postgresql|mysql|mariadb)://\")))"
              fieldPath: .input.database.url
              message: must start with postgres:// or mysql://
            - rule: "!(has(self.input) && has(self.input.database) && has(self.input.database.url) && self.input.database.url.matches(\"//[^/:]*:([^/]*|[^?]*)@|[?&;](?i:[a-z]*password|passwd|pwd)=\"))"
              fieldPath: .input.database.url
              message: cannot hold a password; put it in a Secret and set secretName
            - rule: "!((has(self.output) && has(self.output.database)) && !((has(self.output) && has(self.output.database) && has(self.output.database.url)) || (has(self.output) && has(self.output.database) && has(self.output.database.secretName))))"
              fieldPath: .output.database
              message: set url, or a secretName whose Secret has the key uri
            - rule: "!((has(self.output) && has(self.output.database) && has(self.output.database.url)) && !(has(self.output) && has(self.output.database) && has(self.output.database.url) && self.output.database.url.matches(\"^(postgres|postgresql|mysql|mariadb)://\")))"
              fieldPath: .output.database.url
              message: must start with postgres:// or mysql://
            - rule: "!(has(self.output) && has(self.output.database) && has(self.output.database.url) && self.output.database.url.matches(\"//[^/:]*:([^/]*|[^?]*)@|[?&;](?i:[a-z]*password|passwd|pwd)=\"))"
              fieldPath: .output.database.url
              message: cannot hold a password; put it in a Secret and set secretName
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.endpoint)) && !(has(self.input) && has(self.input.files) && has(self.input.files.endpoint) && self.input.files.endpoint.matches(\"^(?i:https?)://.\")))"
              fieldPath: .input.files.endpoint
              message: must start with http:// or https://
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.endpoint) && self.input.files.endpoint.matches(\"//[^/:]*:([^/]*|[^?]*)@|[?&;](?i:[a-z]*password|passwd|pwd)=\"))"
              fieldPath: .input.files.endpoint
              message: cannot hold a password; put it in a Secret and set secretName
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.endpoint)) && !(has(self.output) && has(self.output.files) && has(self.output.files.endpoint) && self.output.files.endpoint.matches(\"^(?i:https?)://.\")))"
              fieldPath: .output.files.endpoint
              message: must start with http:// or https://
            - rule: "!(has(self.output) && has(self.output.files) && has(self.output.files.endpoint) && self.output.files.endpoint.matches(\"//[^/:]*:([^/]*|[^?]*)@|[?&;](?i:[a-z]*password|passwd|pwd)=\"))"
              fieldPath: .output.files.endpoint
              message: cannot hold a password; put it in a Secret and set secretName
            - rule: "!((has(self.badRecords) && has(self.badRecords.endpoint)) && !(has(self.badRecords) && has(self.badRecords.endpoint) && self.badRecords.endpoint.matches(\"^(?i:https?)://.\")))"
              fieldPath: .badRecords.endpoint
              message: must start with http:// or https://
            - rule: "!(has(self.badRecords) && has(self.badRecords.endpoint) && self.badRecords.endpoint.matches(\"//[^/:]*:([^/]*|[^?]*)@|[?&;](?i:[a-z]*password|passwd|pwd)=\"))"
              fieldPath: .badRecords.endpoint
              message: cannot hold a password; put it in a Secret and set secretName
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.anonymous) && self.input.files.anonymous == true) && (has(self.input) && has(self.input.files) && has(self.input.files.requesterPays) && self.input.files.requesterPays == true))"
              fieldPath: .input.files.requesterPays
              message: cannot go with anonymous, since the store must know who pays
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.anonymous) && self.output.files.anonymous == true) && (has(self.output) && has(self.output.files) && has(self.output.files.requesterPays) && self.output.files.requesterPays == true))"
              fieldPath: .output.files.requesterPays
              message: cannot go with anonymous, since the store must know who pays
            - rule: "!((has(self.badRecords) && has(self.badRecords.anonymous) && self.badRecords.anonymous == true) && (has(self.badRecords) && has(self.badRecords.requesterPays) && self.badRecords.requesterPays == true))"
              fieldPath: .badRecords.requesterPays
              message: cannot go with anonymous, since the store must know who pays
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.kmsKeyId)) && !(has(self.output) && has(self.output.files) && has(self.output.files.path) && self.output.files.path.matches(\"^(?i:s3a?)://\")))"
              fieldPath: .output.files.kmsKeyId
              message: applies only to an output in S3
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.storageClass)) && !(has(self.output) && has(self.output.files) && has(self.output.files.path) && self.output.files.path.matches(\"^(?i:s3a?)://\")))"
              fieldPath: .output.files.storageClass
              message: applies only to an output in S3
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.paths) && self.input.files.paths.exists(item, item.matches(\"^[^/]*://[^/]*[:@]\")))"
              fieldPath: .input.files.paths
              message: >-
                cannot hold keys or a host; write s3://BUCKET/KEY, and set secretName and
                endpoint
            - rule: "!(has(self.output) && has(self.output.files) && has(self.output.files.path) && self.output.files.path.matches(\"^[^/]*://[^/]*[:@]\"))"
              fieldPath: .output.files.path
              message: >-
                cannot hold keys or a host; write s3://BUCKET/KEY, and set secretName and
                endpoint
            - rule: "!(has(self.badRecords) && has(self.badRecords.path) && self.badRecords.path.matches(\"^[^/]*://[^/]*[:@]\"))"
              fieldPath: .badRecords.path
              message: >-
                cannot hold keys or a host; write s3://BUCKET/KEY, and set secretName and
                endpoint
            - rule: "!(has(self.output) && has(self.output.files) && has(self.output.files.path) && self.output.files.path.matches(\"^(?i:volume)://\"))"
              fieldPath: .output.files.path
              message: cannot be on a volume, since claims are mounted read-only; write to s3://
            - rule: "!(has(self.badRecords) && has(self.badRecords.path) && self.badRecords.path.matches(\"^(?i:volume)://\"))"
              fieldPath: .badRecords.path
              message: cannot be on a volume, since claims are mounted read-only; write to s3://
            - rule: "!((has(self.input) && has(self.input.files) && has(self.input.files.secretName)) && !(has(self.input) && has(self.input.files) && has(self.input.files.secretName) && self.input.files.secretName.matches(\"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$\")))"
              fieldPath: .input.files.secretName
              message: "must be a Secret's name: lower-case letters, digits, hyphens and dots"
            - rule: "!((has(self.input) && has(self.input.database) && has(self.input.database.secretName)) && !(has(self.input) && has(self.input.database) && has(self.input.database.secretName) && self.input.database.secretName.matches(\"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$\")))"
              fieldPath: .input.database.secretName
              message: "must be a Secret's name: lower-case letters, digits, hyphens and dots"
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.secretName)) && !(has(self.output) && has(self.output.files) && has(self.output.files.secretName) && self.output.files.secretName.matches(\"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$\")))"
              fieldPath: .output.files.secretName
              message: "must be a Secret's name: lower-case letters, digits, hyphens and dots"
            - rule: "!((has(self.output) && has(self.output.database) && has(self.output.database.secretName)) && !(has(self.output) && has(self.output.database) && has(self.output.database.secretName) && self.output.database.secretName.matches(\"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$\")))"
              fieldPath: .output.database.secretName
              message: "must be a Secret's name: lower-case letters, digits, hyphens and dots"
            - rule: "!((has(self.badRecords) && has(self.badRecords.secretName)) && !(has(self.badRecords) && has(self.badRecords.secretName) && self.badRecords.secretName.matches(\"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$\")))"
              fieldPath: .badRecords.secretName
              message: "must be a Secret's name: lower-case letters, digits, hyphens and dots"
            - rule: "!((has(self.podTemplate) && has(self.podTemplate.spec) && has(self.podTemplate.spec.restartPolicy)) && !(has(self.podTemplate) && has(self.podTemplate.spec) && has(self.podTemplate.spec.restartPolicy) && self.podTemplate.spec.restartPolicy == \"Never\"))"
              fieldPath: .podTemplate.spec.restartPolicy
              message: is reserved; maxAttempts says how often a split is tried
            - rule: "!(has(self.podTemplate) && has(self.podTemplate.metadata) && has(self.podTemplate.metadata.labels) && self.podTemplate.metadata.labels.exists(item, item.matches(\"^mapjob\\\\.dev/\")))"
              fieldPath: .podTemplate.metadata.labels
              message: names that start with mapjob.dev/ are reserved
            - rule: "!(has(self.podTemplate) && has(self.podTemplate.metadata) && has(self.podTemplate.metadata.annotations) && self.podTemplate.metadata.annotations.exists(item, item.matches(\"^mapjob\\\\.dev/\")))"
              fieldPath: .podTemplate.metadata.annotations
              message: names that start with mapjob.dev/ are reserved
            - rule: "!(has(self.podTemplate) && has(self.podTemplate.spec) && has(self.podTemplate.spec.containers) && self.podTemplate.spec.containers.exists(item, ((has(item.name) && item.name == \"mapper\") && ((has(item.command) && size(item.command) > 0) || (has(item.args) && size(item.args) > 0)))))"
              fieldPath: .podTemplate.spec.containers
              message: the command and args of MapJob's containers are reserved; set mapper.command
            - rule: "!(has(self.podTemplate) && has(self.podTemplate.spec) && has(self.podTemplate.spec.initContainers) && self.podTemplate.spec.initContainers.exists(item, ((has(item.name) && item.name == \"install-runner\") && ((has(item.command) && size(item.command) > 0) || (has(item.args) && size(item.args) > 0)))))"
              fieldPath: .podTemplate.spec.initContainers
              message: the command and args of MapJob's containers are reserved; set mapper.command
            - rule: "!((has(self.mapper) && has(self.mapper.command) && size(self.mapper.command) > 0) && !(has(self.mapper) && has(self.mapper.image)))"
              fieldPath: .mapper.image
              message: is required to run a command in the cluster
            - rule: "!(((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(entry.command) && size(entry.command) > 0))) && !((has(self.mapper) && has(self.mapper.image)) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, (has(entry.image))))))"
              fieldPath: .mappers
              message: need an image among them to run a command in the cluster
            - rule: "!(((has(self.input) && has(self.input.custom)) && !(has(self.input) && has(self.input.custom) && has(self.input.custom.image))) && !(((has(self.mapper) && has(self.mapper.image)) || (has(self.mapper) && has(self.mapper.python))) || ((has(self.mappers) && size(self.mappers) > 0) && self.mappers.exists(entry, ((has(entry.image)) || (has(entry.python)))))))"
              fieldPath: .input.custom.image
              message: is required to run a command in the cluster
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.paths) && self.input.files.paths.exists(item, !item.matches(\"^(?i:s3a?|volume)://\")))"
              fieldPath: .input.files.paths
              message: >-
                must start with s3:// or volume:// in the cluster; local paths work under
                `mapjob run` only
            - rule: "!((has(self.output) && has(self.output.files) && has(self.output.files.path)) && !(has(self.output) && has(self.output.files) && has(self.output.files.path) && self.output.files.path.matches(\"^(?i:s3a?)://\")))"
              fieldPath: .output.files.path
              message: must start with s3:// in the cluster; local paths work under `mapjob run` only
            - rule: "!((has(self.badRecords) && has(self.badRecords.path)) && !(has(self.badRecords) && has(self.badRecords.path) && self.badRecords.path.matches(\"^(?i:s3a?)://\")))"
              fieldPath: .badRecords.path
              message: must start with s3:// in the cluster; local paths work under `mapjob run` only
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.paths) && self.input.files.paths.exists(item, item.matches(\"\\\\{time(-[^{}]*:|[:}])\")))"
              fieldPath: .input.files.paths
              message: holds {time:...}, which only a CronMapJob fills in; write the time out
            - rule: "!(has(self.input) && has(self.input.files) && has(self.input.files.exclude) && self.input.files.exclude.exists(item, item.matches(\"\\\\{time(-[^{}]*:|[:}])\")))"
              fieldPath: .input.files.exclude
              message: holds {time:...}, which only a CronMapJob fills in; write the time out
            - rule: "!(has(self.output) && has(self.output.files) && has(self.output.files.path) && self.output.files.path.matches(\"\\\\{time(-[^{}]*:|[:}])\"))"
              fieldPath: .output.files.path
              message: holds {time:...}, which only a CronMapJob fills in; write the time out
            - rule: "!(has(self.badRecords) && has(self.badRecords.path) && self.badRecords.path.matches(\"\\\\{time(-[^{}]*:|[:}])\"))"
              fieldPath: .badRecords.path
              message: holds {time:...}, which only a CronMapJob fills in; write the time out
            - rule: self.rerun >= oldSelf.rerun
              fieldPath: .rerun
              message: can only rise
            - rule: has(self.incremental) == has(oldSelf.incremental)
              fieldPath: .incremental
              message: >-
                cannot change, since it decides the plan or the output's form; delete the job
                and apply it again
          status:
            type: object
            properties:
              phase:
                type: string
                enum:
                - Planning
                - Running
                - Suspended
                - Succeeded
                - Failed
                description: Where the job stands.
              reason:
                type: string
                description: >-
                  Why the job has failed or is not advancing, in one word. `NothingNew` says that
                  it had nothing to do.
              message:
                type: string
                description: The same in full, with what to do.
              conditions:
                type: array
                items:
                  description: One aspect of the job's state.
                  type: object
                  properties:
                    type:
                      description: The aspect, such as Suspended.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause in full.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The `metadata.generation` that the condition describes.
                      type: integer
                      format: int64
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                description: Planned, Reconciling, Stalled, Suspended, Complete and Failed.
              splits:
                type: object
                properties:
                  total:
                    type: integer
                    format: int64
                    minimum: 0
                    description: All splits of the plan.
                  pending:
                    type: integer
                    format: int64
                    minimum: 0
                    description: Waiting for a first or a further attempt.
                  running:
                    type: integer
                    format: int64
                    minimum: 0
                    description: With an attempt under way.
                  succeeded:
                    type: integer
                    format: int64
                    minimum: 0
                    description: Committed.
                  failed:
                    type: integer
                    format: int64
                    minimum: 0
                    description: Given up on.
                description: The number of splits in each state.
              incremental:
                type: object
                properties:
                  run:
                    type: integer
                    format: int64
                    minimum: 0
                    description: The run's number, which its parts carry in their names.
                  files:
                    type: object
                    properties:
                      new:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Taken by this run, and not wholly mapped by any before.
                      done:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Mapped by earlier runs, and the same as then.
                      changed:
                        type: integer
                        format: int64
                        minimum: 0
                        description: >-
                          Mapped by earlier runs, and different now. `onChange` says whether this run
                          takes them.
                      left:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Left to later runs by `maxFiles`.
                    description: The files that the paths match.
                  splits:
                    type: object
                    properties:
                      new:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Taken by this run.
                      done:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Committed by earlier runs.
                    description: The splits that a custom input lists.
                  cursor:
                    type: object
                    properties:
                      low:
                        type: string
                        description: Earlier runs took the rows up to this value.
                      high:
                        type: string
                        description: This run takes those above `low`, up to this value.
                    description: The cursor values of the new rows.
                  inheritedSplits:
                    type: integer
                    format: int64
                    minimum: 0
                    description: >-
                      Splits of a table, or of partly committed files, that earlier runs did not
                      commit. This run takes them too.
                description: "With `incremental`: which of the input is new, and which was done before."
              progress:
                type: string
                description: Committed splits over all splits, as in `37/120`.
              eta:
                type: string
                description: The estimated time left, as in `4m10s`.
              counters:
                type: object
                properties:
                  inputRecords:
                    type: integer
                    format: int64
                    minimum: 0
                    description: Records read, the bad ones included.
                  outputRecords:
                    type: integer
                    format: int64
                    minimum: 0
                    description: Records written.
                  inputBytes:
                    type: integer
                    format: int64
                    minimum: 0
                    description: "Bytes of input: as stored for files, as JSON lines for a table."
                  outputBytes:
                    type: integer
                    format: int64
                    minimum: 0
                    description: "Bytes of output: as stored for files, as JSON lines for a table."
                  badRecords:
                    type: integer
                    format: int64
                    minimum: 0
                    description: Records that did not parse, were too long or crashed the mapper.
                  localSplits:
                    type: integer
                    format: int64
                    minimum: 0
                    description: Splits that ran on a node that matches their locations.
                  calls:
                    type: object
                    properties:
                      requests:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Requests sent, the repeated ones included.
                      retries:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Requests that repeated one which had got a 5xx, a 408 or no answer.
                      throttled:
                        type: integer
                        format: int64
                        minimum: 0
                        description: >-
                          Requests that the service turned away for its rate limit, its load or the
                          account's quota.
                      reused:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Replies, or calls of a Python function, that came from the journal.
                      latencyHistogram:
                        type: array
                        items:
                          type: integer
                          format: int64
                          minimum: 0
                        description: >-
                          Entry 0 counts the replies that took under 1 ms, and each further entry those
                          under twice the bound before.
                      latencyMicros:
                        type: integer
                        format: int64
                        minimum: 0
                        description: The sum of those replies' times, in microseconds.
                    description: "With `mapper.http` or a journal: requests, their latency, and reused replies."
                  user:
                    type: object
                    additionalProperties:
                      type: object
                      additionalProperties:
                        type: integer
                        format: int64
                    description: The mapper's own counters, by group and name.
                description: Totals. Running attempts are included; at the end, only the committed ones are.
              active:
                type: array
                items:
                  description: A running attempt.
                  type: object
                  properties:
                    split:
                      description: The split's number, from 0.
                      type: integer
                      format: int64
                      minimum: 0
                    attempt:
                      description: The attempt's number, from 1.
                      type: integer
                      format: int64
                      minimum: 0
                    pod:
                      description: The pod that runs it.
                      type: string
                    progress:
                      description: The percentage of the split that the mapper has taken.
                      type: integer
                      format: int64
                      minimum: 0
                    status:
                      description: The mapper's last `reporter:status:` text.
                      type: string
                description: A few of the running attempts.
              failures:
                type: array
                items:
                  description: A failed attempt.
                  type: object
                  properties:
                    split:
                      description: The split's number, from 0.
                      type: integer
                      format: int64
                      minimum: 0
                    input:
                      description: The split's range of the input.
                      type: string
                    attempt:
                      description: The attempt's number, from 1.
                      type: integer
                      format: int64
                      minimum: 0
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause in full, with a mapper's exit code and the end of its stderr.
                      type: string
                    pod:
                      description: The pod that ran it.
                      type: string
                description: The last few failed attempts.
              failedSplits:
                type: array
                items:
                  type: integer
                  format: int64
                  minimum: 0
                description: The first splits that were given up on. `_SUCCESS` lists them all.
              succeededBefore:
                type: array
                items:
                  type: string
                description: The jobs of `after` that have succeeded. One that is deleted since still counts.
              mapperChangeWaits:
                type: boolean
                description: >-
                  Whether the mapper has been edited during this run, which goes on with the
                  earlier one until `rerun` is raised.
              observedRerun:
                type: integer
                format: int64
                minimum: 0
                description: The `rerun` that this status describes.
              observedGeneration:
                type: integer
                format: int64
                description: >-
                  The `metadata.generation` that this status describes. It is -1 until the
                  operator has taken up the job.
              splitMap:
                type: string
                description: "The splits in order, in at most 300 characters: `#` committed, `>` running, `.` pending, `X` given up."
              splitTimes:
                type: object
                properties:
                  histogram:
                    type: array
                    items:
                      type: integer
                      format: int64
                      minimum: 0
                    description: >-
                      Entry 0 counts the splits that took under 125 ms, and each further entry those
                      under twice the bound before.
                  slowest:
                    type: array
                    items:
                      description: One of the slowest splits.
                      type: object
                      properties:
                        split:
                          description: The split's number, from 0.
                          type: integer
                          format: int64
                          minimum: 0
                        millis:
                          description: Milliseconds from its attempt's start to its commit.
                          type: integer
                          format: int64
                          minimum: 0
                        records:
                          description: The records that it read.
                          type: integer
                          format: int64
                          minimum: 0
                    description: The slowest few, the slowest first.
                description: How long the committed splits took.
              startTime:
                type: string
                description: >-
                  When the job started, its wait for `after` ended, or it was last reopened by
                  `rerun`.
                format: date-time
              completionTime:
                type: string
                description: When the job succeeded or failed.
                format: date-time
            description: The job's progress and outcome.
            default:
              observedGeneration: -1
