# CoNLL-2003 with the word vectors of spaCy's large English pipeline (MIT licence). Get them with:
#   pip install '.[spacy]' && python -m spacy download en_core_web_lg
# Tagging needs neither. A folder of the pipeline, or a GloVe or fastText file, can stand in.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  vectors: en_core_web_lg
