# CoNLL-2003 over a frozen BERT, which runs once over the data. Needs the transformers extra.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  transformer: google-bert/bert-base-cased
  transformer_bf16: true
  # BERT brings spelling and context, so the other inputs and the regularisers are turned down.
  window: null
  characters: none
  word_dim: 8
  hidden_size: 256
  input_dropout: 0.1
  dropout: 0.3
training:
  epochs: 10
  learning_rate: 0.001
  margin: 0
