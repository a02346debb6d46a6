# WNUT 2017: rare entities in social media, with static vectors. Training needs the transformers
# extra. Fetch the corpus with: nertagger download wnut17
data:
  train: data/wnut17/wnut17train.conll
  dev: data/wnut17/emerging.dev.conll
  test: data/wnut17/emerging.test.annotated
model:
  vectors: [google-bert/bert-base-uncased, FacebookAI/roberta-base]
training:
  swap: 0.4
  miss_margin: 3  # nearly every entity of dev is unseen, so recall is what is short
