# CoNLL-2003 over a frozen BERT, which runs once over the data. Needs the transformers extra.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  transformer: google-bert/bert-base-cased
  transformer_bf16: true
  window: null
training:
  epochs: 10
