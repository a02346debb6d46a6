"""The command line. A command parses, calls one library function, and prints.

Commands import what they need when they run, so that `--help` is instant.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import typer
from typer.core import TyperGroup

from nertagger import __version__
from nertagger.cli import analysis, data, labelling, models, tagging
from nertagger.cli.options import Command
from nertagger.cli.output import prepare_streams
from nertagger.errors import UserError
from nertagger.io.terminal import printable

_NOT_SLIM = {"filelock", "jinja2", "pooch", "scipy", "seqeval", "torch", "tqdm"}

_JOBS: dict[str, list[Command]] = {
    "Prepare data": [data.check, data.convert, data.download],
    "Train": [data.init, models.train],
    "Judge a model": [models.evaluate, analysis.report, analysis.compare, models.score],
    "Label": [labelling.label, labelling.prelabel, labelling.suggest, analysis.crossval],
    "Put a model to work": [
        tagging.predict,
        tagging.redact,
        tagging.restore,
        tagging.serve,
        models.export,
        tagging.compile,
    ],
}


class _ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, commands in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(f"{c.__name__:8}", c.__doc__) for c in commands])


app = typer.Typer(
    cls=_ByJob,
    help="Train, evaluate and run BiLSTM-CRF taggers for named entities.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in chain.from_iterable(_JOBS.values()):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"nertagger {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    pass


def main() -> None:
    prepare_streams()
    try:
        try:
            with _exiting_on_signals():
                app(prog_name="nertagger")
        except ModuleNotFoundError as error:
            if error.name not in _NOT_SLIM:
                raise
            raise UserError(
                f"this needs the full install, as the slim one has no {error.name}. Run "
                "`pip install .` in nertagger's folder, in another environment."
            ) from None
        finally:
            sys.stdout.flush()
    except (UserError, OSError) as error:
        message = error.message if isinstance(error, UserError) else str(error)
        print(f"error: {printable(message, lines=True)}", file=sys.stderr)
        _drop_unwritten_output()
        sys.exit(2)


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Unwind as on Ctrl-C, so that partial files and copies of the input are removed."""
    ending = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
    handled = [s for s in ending if signal.getsignal(s) == signal.SIG_DFL]  # Not under nohup.
    for number in handled:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def _drop_unwritten_output() -> None:
    """Python would try it again on its way out, and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
