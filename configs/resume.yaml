# Chinese résumés from scratch, with every default. Fetch them with: nertagger download resume
data:
  train: data/resume/train.char.bmes
  dev: data/resume/dev.char.bmes
  test: data/resume/test.char.bmes
