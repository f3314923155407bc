# mapjob run job.yaml --limit 20           prints a sample
# mapjob run job.yaml                      runs it on this machine
# kubectl mapjob submit job.yaml --wait    runs it on the cluster, once both paths start with s3://
apiVersion: mapjob.dev/v1alpha1
kind: MapJob
metadata:
  name: my-job
spec:
  input:
    files:
      paths: [input/]            # files, folders or globs: s3://logs/2026/**/*.gz
      # secretName: s3           # a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
      format: lines              # lines | csv | json | jsonl | parquet | file; a row is one JSON object
      splitSize: 128Mi           # one split is about this much
    # database:                  # in place of files
    #   url: postgres://app@db/shop
    #   secretName: db           # a Secret with username and password
    #   table: orders

  mapper:                        # leave it out to pass records through
    grep: ERROR                  # or one of the following
    # jq: 'select(.total > 100) | {id, total}'
    # replace: {pattern: '\S+@\S+', with: '<email>'}
    # command: [awk, '{ print $1 }']    # a record a line on stdin, lines on stdout
    # image: busybox:1.37               # the image that holds the command, in the cluster

  output:
    files:
      path: output/              # gets part-00000, part-00001, ... and then _SUCCESS
      # secretName: s3
      compression: none          # none | gzip | zstd
    ifExists: Fail               # Fail | Resume | Replace

  parallelism: 8                 # the most pods at once
  maxAttempts: 4                 # for each split
  badRecords:
    max: 0                       # how many records may fail to parse, or crash the mapper
