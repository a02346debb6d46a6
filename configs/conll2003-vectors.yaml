# CoNLL-2003 with BERT's embedding table as static vectors. Training needs the transformers
# extra; tagging does not. A GloVe or fastText file can stand in its place.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  vectors: google-bert/bert-base-uncased
