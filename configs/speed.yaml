# The model that `make bench` times. Its sizes are the peers' too.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  word_dim: 100
  shape_dim: 0
  affix_dim: 0
  character_filters: 96
  hidden_size: 128
  layers: 1
training:
  batch_size: 32
  patience: null
