"""Record what redaction hides: `python -m scripts.redaction NAME DATA MODEL...`, a seed each."""

import sys

import nertagger
from scripts.results import record, spread

name, data, *models = sys.argv[1:]
runs = [nertagger.load(model).evaluate_redaction(data) for model in models]
keys = "hidden", "clean_documents", "over_hidden"
figures = {key: spread([100 * run[key] for run in runs]) for key in keys}
figures["threshold"] = spread([run["threshold"] for run in runs])
print(figures)
record(f"redaction/{name}", **figures)
