# A small student of the model that resume-bert.yaml trains, so run that first. With no
# unlabelled text, the teacher labels only altered copies of the training set.
data:
  train: data/resume/train.char.bmes
  dev: data/resume/dev.char.bmes
  test: data/resume/test.char.bmes
model:
  vectors: google-bert/bert-base-chinese
training:
  epochs: 15
distillation:
  teacher: runs/resume-bert
