# Embeds the review of each order in examples/tables/shop.sql with all-MiniLM-L6-v2, into a table of the same database:
#   CREATE TABLE review_vectors (id bigint PRIMARY KEY, embedding real[])
#   mapjob run examples/embed-table/job.yaml --secret shop=shop.env      # shop.env holds uri=postgres://...
apiVersion: mapjob.dev/v1alpha1
kind: MapJob
metadata:
  name: embed-table
spec:
  input:
    database: {secretName: shop, table: orders, columns: [id, review], where: review IS NOT NULL, rowsPerSplit: 2000}
  mapper:
    resources: {requests: {cpu: "1"}, limits: {memory: 1Gi}}
    python:
      requirements: [numpy, onnxruntime, "tokenizers~=1.0", huggingface-hub]
      batchSize: 32
      source: |
        import numpy, onnxruntime, tokenizers
        from huggingface_hub import hf_hub_download
        import mapjob

        MODEL = "Xenova/all-MiniLM-L6-v2"

        def setup():
            global tokenizer, model
            settings = tokenizers.Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
            settings.truncation, settings.padding = tokenizers.Truncation(max_length=256), tokenizers.Padding()
            tokenizer = settings.compile()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1    # each process has one core
            model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
            mapjob.count("model", "loads")

        def map_batch(records):
            tokens = tokenizer.encode_batch([record["review"] for record in records])
            ids = numpy.array([one.ids for one in tokens])
            mask = numpy.array([one.attention_mask for one in tokens])
            states = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
            sums = (states * mask[:, :, None].astype("float32")).sum(axis=1)
            vectors = sums / numpy.linalg.norm(sums, axis=1, keepdims=True)
            return [{"id": record["id"], "embedding": vector} for record, vector in zip(records, vectors)]
  output:
    database: {secretName: shop, table: review_vectors, onConflict: Update}
  parallelism: 4
