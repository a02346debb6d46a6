# Elman's RNN in place of the LSTM. Compare it with conll2003.yaml.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  encoder: rnn
  window: null  # no feature CRF beside it, so that the encoder does all the work
