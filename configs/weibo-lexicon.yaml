# weibo.yaml with a word list, which shows the model where words begin and end. This one is the
# dictionary of the jieba segmenter (MIT licence):
#   pip install --no-deps --target data/jieba jieba==0.42.1
#   cut -d ' ' -f 1 data/jieba/jieba/dict.txt > data/chinese-words.txt
data:
  train: data/weibo/weiboNER_2nd_conll.train
  dev: data/weibo/weiboNER_2nd_conll.dev
  test: data/weibo/weiboNER_2nd_conll.test
  strip_positions: true
model:
  vectors: google-bert/bert-base-chinese
  gazetteers: [data/chinese-words.txt]
training:
  swap: 0.4
  miss_margin: 1
