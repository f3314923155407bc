# Labels each image of a folder with ResNet-18. A record is the path of a local copy, and a batch is many files.
apiVersion: mapjob.dev/v1alpha1
kind: MapJob
metadata:
  name: classify-images
spec:
  input:
    files: {paths: [photos/], format: file, maxFilesPerSplit: 256}
  mapper:
    python:
      requirements: [timm, pillow]
      batchSize: 16
      source: |
        import timm, torch
        from PIL import Image
        import mapjob

        def setup():
            global device, model, prepare, names
            device = "cuda" if torch.cuda.is_available() else "cpu"
            model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().to(device)
            prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
            names = timm.data.ImageNetInfo()

        @torch.no_grad()
        def map_batch(paths):
            images = torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths])
            scores, classes = model(images.to(device)).softmax(dim=1).max(dim=1)
            for path, score, index in zip(paths, scores.tolist(), classes.tolist()):
                yield {"file": mapjob.input_file(path), "label": names.index_to_description(index), "score": score}
  output:
    files:
      path: out/classify-images/
      format: csv
      schema: [{name: file}, {name: label}, {name: score, type: float32}]
    ifExists: Replace
  badRecords: {max: 100, path: out/classify-images-bad/}    # files that are no images
