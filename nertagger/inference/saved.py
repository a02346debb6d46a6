"""A model as its files have it, held in memory so that it can travel to another process."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from nertagger import machine
from nertagger.bundle.spec import ModelSpec, Tuning
from nertagger.bundle.storage import is_graph, load_bundle, load_graph, save_bundle, save_graph
from nertagger.bundle.tensors import Arrays
from nertagger.errors import UserError, quote
from nertagger.inference.backends.backend import Backend
from nertagger.inference.backends.choice import Precision, backend_for
from nertagger.inference.backends.onnx import OnnxBackend
from nertagger.inference.engine import Engine
from nertagger.text.rules import RulesSource, read_rules

log = logging.getLogger(__name__)

# Beyond this, the work that Python does for each token keeps further threads waiting.
_MOST_THREADS = 4


class Saved(NamedTuple):
    spec: ModelSpec
    content: Arrays | bytes
    """A bundle's weights, or an ONNX graph."""

    @classmethod
    def read(cls, model: Path, rules: RulesSource | None = None) -> "Saved":
        """`rules` take the place of any that the model has."""
        given = None if rules is None else read_rules(rules)
        spec, content = load_graph(model) if is_graph(model) else load_bundle(model)
        own = {label.casefold(): label for label in spec.tagset.types}
        for label in given.types if given else ():
            if (alike := own.get(label.casefold())) and label not in spec.tagset.types:
                log.warning(f"The rules' {label} is a type beside the model's {alike}.")
        return cls(replace(spec, rules=given or spec.rules), content)

    def write(self, folder: Path) -> None:
        if isinstance(self.content, bytes):
            save_graph(folder, self.spec, self.content)
        else:
            save_bundle(folder, self.spec, self.content)

    def engine(self, device: str, threads: int | None, precision: Precision) -> Engine:
        threads = threads or min(machine.cores(), _MOST_THREADS)
        backend: Backend
        if not isinstance(self.content, bytes):
            backend = backend_for(self.spec, self.content, device, threads, precision)
        elif device.lower() in ("auto", "cpu"):
            backend = OnnxBackend(self.spec, self.content)
        else:
            raise UserError(
                f"an ONNX export runs on the CPU, not on {quote(device)}. Export a bundle."
            )
        return Engine(self.spec, backend, threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.spec.to_json(), asdict(self.spec.tuning), self.content)


def _restored(spec: dict[str, Any], tuning: dict[str, Any], content: Arrays | bytes) -> Saved:
    return Saved(ModelSpec.from_json(spec, Tuning(**tuning)), content)
