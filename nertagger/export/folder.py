"""The `export` command's work."""

from pathlib import Path

from nertagger.bundle.storage import load_bundle, save_bundle
from nertagger.errors import UserError
from nertagger.files import replacing


def export(model: Path, out: Path) -> None:
    """Write `out` whole or not at all. It must be new, or an empty folder."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} already exists. Choose a new folder, or remove this one first.")
    blueprint, weights = load_bundle(model)
    with replacing(out.resolve()) as partial:
        save_bundle(partial, blueprint, weights)
