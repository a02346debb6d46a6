# GENIA: biomedical abstracts, in which a tenth of the entities lie inside another.
data:
  train: data/genia-nested/train.jsonl
  dev: data/genia-nested/genia.dev.iob2
  test: data/genia-nested/genia.test.iob2
  nested: true
training:
  miss_margin: 1.5  # Finds more inner entities, at the same F1 on dev.
