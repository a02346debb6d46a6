# A CRF over words, shapes and affixes in a window, with no neural encoder.
# For your own data, add data.train=FILE data.dev=FILE data.test=FILE.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  kind: feature-crf
training:
  learning_rate: 0.03  # each weight is used by few sentences, so it needs long steps
