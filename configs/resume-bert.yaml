# Resume over a frozen BERT, which runs once over the data. Needs the transformers extra.
data:
  train: data/resume/train.char.bmes
  dev: data/resume/dev.char.bmes
  test: data/resume/test.char.bmes
model:
  transformer: google-bert/bert-base-chinese
  transformer_bf16: true
training:
  epochs: 15
