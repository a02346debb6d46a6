# CoNLL-2003 English from scratch, with every default. The corpus is not free to hand on:
# put your own copy in data/conll2003/.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
