# The bundled English sample, as `make demo` trains it.
data:
  train: data/sample/en/train.conll
  dev: data/sample/en/dev.conll
  test: data/sample/en/test.conll
training:
  epochs: 15
