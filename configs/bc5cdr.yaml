# BioCreative V CDR: chemicals and diseases. Fetch it with: nertagger download bc5cdr
data:
  train: data/bc5cdr/train.tsv
  dev: data/bc5cdr/devel.tsv
  test: data/bc5cdr/test.tsv
