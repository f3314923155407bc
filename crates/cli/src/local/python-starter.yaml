# mapjob run job.yaml --limit 20           prints a sample
# mapjob run job.yaml                      runs it on this machine, with its python3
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
      format: lines              # a record is a str; with csv, json, jsonl or parquet a dict; with file a Path
      splitSize: 128Mi           # make it smaller for a slow function, so that every pod gets many splits

  mapper:
    # image: python:3.13-slim    # any image with Python 3.9 or later, in the cluster
    python:
      requirements: []           # as pip takes them: [numpy, "polars>=1"]
      source: |                  # or file: map.py
        import mapjob

        def setup():
            """Runs once a process. Load a model here."""

        def map(record):
            """Returns None, a str, a dict, or a list of those. For many records a call, write map_batch(records)."""
            mapjob.count("records", "seen")
            return {"record": record, "file": mapjob.input_file()}

  output:
    files:
      path: output/              # gets part-00000, part-00001, ... and then _SUCCESS
      # secretName: s3
    ifExists: Fail               # Fail | Resume | Replace

  parallelism: 8                 # the most pods; each loads the function once
  badRecords:
    max: 0                       # how many records may fail to parse, or make the function raise
