# Resume with BERT's embedding table as static vectors. Training needs the transformers extra;
# tagging does not.
data:
  train: data/resume/train.char.bmes
  dev: data/resume/dev.char.bmes
  test: data/resume/test.char.bmes
model:
  vectors: google-bert/bert-base-chinese
training:
  epochs: 20
