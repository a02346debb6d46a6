# The recipe for any corpus. Point it at your own:
#   nertagger train configs/default.yaml data.train=train.conll data.dev=dev.conll
# Every key that is left out has its default; docs/configuration.md lists them.
data:
  train: data/sample/en/train.conll
