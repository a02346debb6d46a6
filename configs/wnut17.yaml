# WNUT 2017
data:
  train: data/wnut17/wnut17train.conll
  dev: data/wnut17/emerging.dev.conll
  test: data/wnut17/emerging.test.annotated
