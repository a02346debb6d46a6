# A softmax in place of the CRF: each token takes its own best tag. Compare it with conll2003.yaml.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  output: softmax
  window: null  # no feature CRF beside it, so that the encoder does all the work
