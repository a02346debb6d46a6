# The model that `make bench` times. Its sizes are the peers' too.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  word_dim: 100
  character_filters: 96
  character_width: 3
  window: null
  hidden_size: 128
  layers: 1
training:
  batch_size: 32
  patience: null
  swap: 0
  recase: 0
  epochs: 6
