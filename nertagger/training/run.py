"""A training run, from its config to its scores."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from nertagger.bundle.blueprint import Blueprint
from nertagger.config.loading import dump_config, load_config
from nertagger.config.schema import Config
from nertagger.errors import UserError, count
from nertagger.files import remove, to_json, write_file
from nertagger.inference.evaluation import evaluate
from nertagger.inference.tagger import Tagger, load
from nertagger.model.device import choose_device
from nertagger.training.folder import Progress, RunFolder
from nertagger.training.resuming import check_resumable, fixed_settings
from nertagger.training.splits import Splits, read_splits
from nertagger.training.trainer import Trainer

log = logging.getLogger(__name__)


def train(
    config: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train the model that a YAML config describes, into the run folder that it names.

    Args:
        config: The config file.
        overrides: Values that replace the file's, by dotted key: `{"training.epochs": 3}`.
        resume: Carry on from the folder's checkpoint, if it has one.
        overwrite: Replace the run that is in the folder.

    Returns:
        The best model's scores, as in `scores.json`: `dev`, and `test` (None without test data).

    Raises:
        UserError: For a fault in the config, the data or the folder.
    """
    return run(load_config(Path(config), overrides), resume, overwrite)


def run(config: Config, resume: bool, overwrite: bool) -> dict[str, Any]:
    if resume and overwrite:
        raise UserError("--resume and --overwrite contradict each other. Choose one.")
    device = choose_device(config.device)
    folder = RunFolder(config.output)
    folder.check(resume, overwrite)
    splits = read_splits(config.data, config.model)
    blueprint = splits.blueprint(config.model)

    with folder.locked(), _own_torch_state(config.threads, device):
        folder.check(resume, overwrite)  # Another run may have finished while the data was read.
        trainer = Trainer(config, blueprint, splits.train, device)
        progress = Progress(fixed_settings(config), splits.fingerprints(), trainer.epochs)
        if resume and folder.checkpoint.exists():
            state, saved = folder.load_checkpoint()
            check_resumable(saved, progress, trainer)
            trainer.load_state(state)
            progress.history = saved.history
            folder.publish(progress, blueprint, trainer.network.weights())
        else:
            if resume:
                log.warning(f"{folder.path} has no checkpoint, so the run starts from epoch 1.")
            folder.clear()
        write_file(folder.path / "config.yaml", dump_config(config))
        log.info(
            f"Training on {count(len(splits.train), 'sentence')} by {blueprint.tokenizer.unit}, "
            f"with {count(len(blueprint.tagset.types), 'type')}, on {device}."
        )
        _fit(trainer, blueprint, splits, progress, folder)

        best = load(folder.best, str(device))
        scores = {
            "dev": evaluate(best, splits.dev),
            "test": evaluate(best, splits.test) if splits.test else None,
        }
        write_file(folder.path / "scores.json", to_json(scores, indent=2) + "\n")
        log.info(f"The best model, from epoch {progress.best['epoch']}, is in {folder.best}.")
        return scores


def _fit(
    trainer: Trainer, blueprint: Blueprint, splits: Splits, progress: Progress, folder: RunFolder
) -> None:
    tagger, patience = Tagger(blueprint, trainer.network), trainer.config.patience
    for epoch in range(len(progress.history) + 1, trainer.epochs + 1):
        if patience and progress.stale_epochs >= patience:
            log.info(
                f"Stopping early: dev F1 has not risen for training.patience={patience} epochs."
            )
            return
        started = time.perf_counter()
        loss = trainer.train_epoch(epoch)
        f1 = evaluate(tagger, splits.dev)["f1"]
        seconds = round(time.perf_counter() - started, 2)
        progress.history.append({"epoch": epoch, "loss": loss, "dev_f1": f1, "seconds": seconds})
        remove(folder.path / "scores.json")
        folder.save_checkpoint(trainer.state(), progress)
        folder.publish(progress, blueprint, trainer.network.weights())
        mark = "  best" if progress.best["epoch"] == epoch else ""
        log.info(
            f"epoch {epoch:>2}/{trainer.epochs}  loss {loss:7.3f}  dev F1 {100 * f1:5.2f}  "
            f"{seconds:.1f} s{mark}"
        )


@contextmanager
def _own_torch_state(threads: int | None, device: torch.device) -> Iterator[None]:
    """Give the calling program its random numbers and its thread count back afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        torch.set_num_threads(before)
