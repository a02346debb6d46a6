# Chinese social media, with static vectors. Fetch it with: nertagger download weibo
# Training needs the transformers extra.
data:
  train: data/weibo/weiboNER_2nd_conll.train
  dev: data/weibo/weiboNER_2nd_conll.dev
  test: data/weibo/weiboNER_2nd_conll.test
  strip_positions: true
model:
  vectors: google-bert/bert-base-chinese
training:
  swap: 0.4
  miss_margin: 1
