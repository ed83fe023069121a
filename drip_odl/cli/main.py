"""Parse the options, run the command, and turn failures into one line."""

import functools
import gc
import importlib
import os
import re
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import tyro

from drip_odl.cli.options import (
    Compare,
    Deblur,
    Inspect,
    Reconstruct,
    Reproduce,
    Train,
    TrainDeblur,
    TrainSparse,
)
from drip_odl.errors import InputError

_COMMANDS: dict[str, Any] = {
    "reconstruct": Reconstruct,
    "inspect": Inspect,
    "train": Train,
    "train-deblur": TrainDeblur,
    "train-sparse": TrainSparse,
    "compare": Compare,
    "deblur": Deblur,
    "reproduce-paper": Reproduce,
}
_STYLE = (tyro.conf.FlagCreatePairsOff,)


@functools.cache
def _loaded(name: str) -> ModuleType:
    """Imported only when needed, since torch and ODL take seconds to load."""
    gc.disable()  # it would search their objects again and again, for a quarter of that time
    try:
        return importlib.import_module(f"drip_odl.{name}")
    finally:
        gc.freeze()
        gc.enable()


def main(arguments: Sequence[str] | None = None, command: str | None = None) -> None:
    """`drip-odl`, or with `command`, that one command."""
    if command is None:
        options = tyro.extras.subcommand_cli_from_dict(
            _COMMANDS, args=arguments, config=_STYLE, description=sys.modules["drip_odl"].__doc__
        )
    else:
        options = tyro.cli(_COMMANDS[command], args=arguments, config=_STYLE)
    if isinstance(options, Reconstruct | Deblur):
        # On a large image, the networks would spend half their time waiting for small pages.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        module = re.sub(r"(?<=.)([A-Z])", r"_\1", type(options).__name__).lower()
        module = "train" if isinstance(options, Train) else module
        team = _loaded("team")
        with team.joined(), _loaded("memory").gpu_memory_errors():
            _loaded("cli.console").console.quiet = not team.leads()
            if team.size() > 1 and not isinstance(options, Train | Reconstruct):
                raise InputError("Only train and reconstruct run under torchrun. Start it plainly.")
            _loaded(f"cli.{module}").run(options)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: Out of memory. Use a smaller --size or --batch-size, or fewer images.")
    except KeyboardInterrupt as interruption:
        print(f"Interrupted. {interruption}", file=sys.stderr)
        sys.exit(130)
