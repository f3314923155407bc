apiVersion: mapjob.dev/v1alpha1
kind: MapJob
metadata: {name: erase-c-102}
spec:
  input:
    files: {paths: [out/orders-by-day], format: parquet}
  mapper:
    jq: 'select(.customer != "c-102")'
  output:
    files: {path: out/orders-by-day, format: parquet, partitionBy: [day]}
    ifExists: Replace
    expect:
      - .previous.outputRecords - .outputRecords <= 100
      - .outputRecords > 0
