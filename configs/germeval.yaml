# GermEval 2014: German news and Wikipedia, with a column each for outer and inner entities.
data:
  train: data/germeval2014/germ.train.iob2
  dev: data/germeval2014/NER-de-dev.tsv
  test: data/germeval2014/germ.test.iob2
  nested: true
