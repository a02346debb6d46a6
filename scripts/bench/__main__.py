import argparse
import random
from pathlib import Path

import torch

from nertagger.config.loading import load_config
from nertagger.model.device import choose_device
from nertagger.training.assembly import assemble
from scripts.bench.crf import compare_crfs
from scripts.bench.model import compare_models, training_memory

RECIPE = "configs/speed.yaml"
PARTS = ["memory", "crf", "model"]

parser = argparse.ArgumentParser(description="Benchmark nertagger on CoNLL-2003.")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--device", default="cpu")
arguments = parser.parse_args()

if "memory" in arguments.only:  # First, since a child's peak starts at its parent's size.
    training_memory(RECIPE)
random.seed(0)
torch.manual_seed(0)
config, device = load_config(Path(RECIPE)), choose_device(arguments.device)
job = assemble(config, device)
print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {device}")
if "crf" in arguments.only:
    compare_crfs([len(sentence.tokens) for sentence in job.splits.train], device)
if "model" in arguments.only:
    compare_models(job, device)
