data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
