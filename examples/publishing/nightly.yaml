apiVersion: mapjob.dev/v1alpha1
kind: CronMapJob
metadata: {name: paid-orders}
spec:
  schedule: "30 2 * * *"
  jobTemplate:
    spec:
      input:
        files: {paths: [examples/publishing/orders], format: jsonl}
      mapper:
        jq: 'select(.state == "paid") | {id, customer, cents}'
      output:
        files: {path: out/paid-orders, format: jsonl}
        ifExists: Replace
        expect:
          - .outputRecords >= 0.9 * .previous.outputRecords
