# weibo.yaml with spaCy's vectors of the words that cover each character. Get them with:
#   pip install '.[spacy,transformers]' && python -m spacy download zh_core_web_md
# BERT's table is downloaded on first use. Tagging needs neither package.
data:
  train: data/weibo/weiboNER_2nd_conll.train
  dev: data/weibo/weiboNER_2nd_conll.dev
  test: data/weibo/weiboNER_2nd_conll.test
  strip_positions: true
model:
  vectors: [google-bert/bert-base-chinese, zh_core_web_md]
  vector_dim: 128
  vector_limit: 500000  # all of spaCy's words, which share 20,000 vectors
  # On so little data, bigrams and window features add nothing to the words.
  bigram_dim: 0
  window: null
  input_dropout: 0.5
training:
  epochs: 25
  swap: 0.4
  miss_margin: 1
