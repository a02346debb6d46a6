# Weibo
data:
  train: data/weibo/weiboNER_2nd_conll.train
  dev: data/weibo/weiboNER_2nd_conll.dev
  test: data/weibo/weiboNER_2nd_conll.test
  strip_positions: true
