"""Train one system on tokenised data, and record its test F1 with each sentence tagged alone.

    python -m scripts.peer crfsuite conll2003 eng.train eng.testb --dev eng.testa

The figure goes into docs/results.json as `alone/CORPUS/SYSTEM`. CRFsuite and spaCy need the `bench`
extra, and have the settings in scripts/bench/peers/. nertagger has every default.
"""

import tempfile
from argparse import ArgumentParser, RawTextHelpFormatter
from importlib import import_module
from pathlib import Path

import nertagger
from nertagger.config.loading import load_config
from nertagger.evaluation.metrics import score
from nertagger.text.spans import Span
from nertagger.training.splits import read_splits
from scripts.results import record

RECIPE = Path("configs/default.yaml")


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("system", choices=["crfsuite", "spacy", "nertagger"])
    parser.add_argument("corpus", help="The name to record it under, such as conll2003-small.")
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--dev", type=Path, help="By default, a tenth of train is held out.")
    arguments = parser.parse_args()
    data = {f"data.{split}": getattr(arguments, split) for split in ("train", "dev", "test")}
    config = load_config(RECIPE, data)
    splits = read_splits(config.data, config.model)

    with tempfile.TemporaryDirectory() as folder:
        if arguments.system == "nertagger":
            system = import_module("scripts.bench.peers.ours")
            nertagger.train(RECIPE, data | {"output": folder})
        else:
            system = import_module(f"scripts.bench.peers.{arguments.system}")
            system.train(Path(folder), splits)
        predicted = system.load(Path(folder))([sentence.content for sentence in splits.test])

    gold = [sentence.spans for sentence in splits.test]
    f1 = 100 * float(score(gold, [[Span(*span) for span in spans] for spans in predicted])["f1"])
    record(f"alone/{arguments.corpus}/{arguments.system}", f1=f1)
    print(f"Test F1 of {arguments.system} on {arguments.corpus}: {f1:.2f}")


if __name__ == "__main__":
    main()
