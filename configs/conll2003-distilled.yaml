# A small student of a BERT tagger. Training needs the transformers extra; tagging does not.
# Any English text will do as unlabelled text; docs/distillation.md says what these files are.
data:
  train: data/conll2003/eng.train
  dev: data/conll2003/eng.testa
  test: data/conll2003/eng.testb
model:
  vectors: [google-bert/bert-base-cased, google-bert/bert-base-uncased]
  vector_dim: 128
  word_dim: 64
  hidden_size: 160
  window: null
  # With this much text, the student needs less dropout.
  input_dropout: 0.2
  dropout: 0.3
training:
  epochs: 30
  batch_size: 48
distillation:
  teacher: dslim/bert-base-NER
  tokenized:
    - data/kaggle-ner-csv/ner_dataset.csv
    - data/wikigold/wikigold.conll.txt
    - data/uner-en-ewt/en_ewt-ud-dev.iob2
    - data/uner-en-ewt/en_ewt-ud-test.iob2
  copies: 3
  per_epoch: 2
