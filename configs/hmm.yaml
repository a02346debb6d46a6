# A hidden Markov model, fitted by counting in seconds. The family's baseline.
# For your own data, add data.train=FILE data.dev=FILE data.test=FILE.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  kind: hmm
