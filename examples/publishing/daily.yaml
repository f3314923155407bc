apiVersion: mapjob.dev/v1alpha1
kind: CronMapJob
metadata: {name: orders-by-day}
spec:
  schedule: "0 3 * * *"
  timeZone: Europe/Berlin
  jobTemplate:
    spec:
      input:
        files: {paths: ["examples/publishing/orders/{time-1d:%Y-%m-%d}"], format: jsonl}
      output:
        files:
          path: out/orders-by-day
          format: parquet
          partitionBy: [day]
          schema:
          - {name: id, type: int64}
          - {name: customer, type: string}
          - {name: cents, type: int64}
          - {name: state, type: string}
          - {name: day, type: date}
        ifExists: ReplacePartitions
        expect:
          - .outputRecords >= 0.5 * .previous.outputRecords
