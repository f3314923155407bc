apiVersion: mapjob.dev/v1alpha1
kind: CronMapJob
metadata: {name: customers}
spec:
  schedule: "@hourly"
  jobTemplate:
    spec:
      input:
        files: {paths: [examples/publishing/customers.csv], format: csv}
      output:
        database:
          secretName: shop
          table: customers
          create: true
          primaryKey: [id]
          schema:
          - {name: id, type: string}
          - {name: name, type: string}
          - {name: country, type: string}
          - {name: since, type: date}
        ifExists: Replace
        expect:
          - .outputRecords >= 0.5 * .previous.outputRecords
