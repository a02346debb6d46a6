import argparse
import random
from pathlib import Path

import torch

from nertagger.config.loading import load_config
from nertagger.model.device import choose_device
from nertagger.training.job import assemble
from scripts.bench.crf import compare_crfs
from scripts.bench.labelling import compare_labelling
from scripts.bench.memory import tagging_memory, training_memory
from scripts.bench.model import compare_models
from scripts.bench.peers import MODULES
from scripts.bench.raw_text import compare_raw_text
from scripts.bench.records import compare_folders, compare_records, compare_rules
from scripts.bench.server import compare_servers
from scripts.bench.systems import compare_systems, trained
from scripts.bench.training import compare_small_run, compare_training

RECIPE = "configs/speed.yaml"
PARTS = ["crf", "training", "systems", "raw", "memory", "records", "folders", "rules", "server"]
PARTS += ["labelling"]

parser = argparse.ArgumentParser(description="Benchmark nertagger on CoNLL-2003.")
parser.add_argument("--only", nargs="+", choices=[*PARTS, "model"], default=PARTS)
parser.add_argument("--text", type=Path, default=Path("data/reuters1987.txt.xz"), help="For raw.")
parser.add_argument("--device", default="cpu")
parser.add_argument("--also", nargs="+", type=Path, default=[], help="More models to compare.")
parser.add_argument("--skip", nargs="+", choices=MODULES.values(), default=[], help="Peers.")
arguments = parser.parse_args()

random.seed(0)
torch.manual_seed(0)
device = choose_device(arguments.device)
job = assemble(load_config(Path(RECIPE)))
where = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {where}")
if "crf" in arguments.only:
    compare_crfs([len(sentence.tokens) for sentence in job.splits.train], device)
if "model" in arguments.only:
    compare_models(job, device)
if "training" in arguments.only:
    compare_training(RECIPE, sum(len(sentence.tokens) for sentence in job.splits.train))
    compare_small_run(job.splits.train)
if "systems" in arguments.only:
    compare_systems(job.splits, {folder.name: folder for folder in arguments.also}, arguments.skip)
if "raw" in arguments.only and arguments.text.exists():
    compare_raw_text(arguments.text, job.splits)
elif "raw" in arguments.only:
    print(f"Raw text is not timed, as there is no {arguments.text}. Name a file with --text.")
if "memory" in arguments.only:
    training_memory("configs/conll2003.yaml")
    tagging_memory(trained("ours", job.splits), job.splits)
if "labelling" in arguments.only:
    compare_labelling(job.splits.train)
sentences = [" ".join(sentence.tokens) for sentence in job.splits.train]
parts = {
    "records": compare_records,
    "folders": compare_folders,
    "rules": compare_rules,
    "server": compare_servers,
}
for part, compare in parts.items():
    if part in arguments.only:
        compare(trained("ours", job.splits), sentences)
