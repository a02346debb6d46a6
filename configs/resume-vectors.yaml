# Resume with BERT's table for characters, and spaCy's for the words that cover each. Get them with:
#   pip install '.[spacy,transformers]' && python -m spacy download zh_core_web_md
# BERT's table is downloaded on first use. Tagging needs neither package.
data:
  train: data/resume/train.char.bmes
  dev: data/resume/dev.char.bmes
  test: data/resume/test.char.bmes
model:
  vectors: [google-bert/bert-base-chinese, zh_core_web_md]
  vector_dim: 128
  vector_limit: 500000  # all of spaCy's words, which share 20,000 vectors
training:
  epochs: 15
