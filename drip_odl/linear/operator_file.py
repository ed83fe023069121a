"""A user's operator from their Python file."""

import inspect
import runpy
import sys
from pathlib import Path
from typing import Any

import odl

from drip_odl.errors import InputError, blame, flag


def load_operator(path: Path, given: dict[str, Any], defaults: dict[str, Any]) -> odl.Operator:
    """The file's `operator`: an ODL operator, or a function that returns one.

    A function gets the geometry options that the user gave, and `defaults` for those it requires.
    """
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give --operator a Python file.")
    sys.path.insert(0, str(path.resolve().parent))  # as when Python runs it as a script
    try:
        with blame(f"{path} failed", f"Run `python {path}` to see where."):
            found = _definition(path, runpy.run_path(str(path), run_name="user_operator"))
            if isinstance(found, odl.Operator):
                _refuse_unused(path, [name for name in given if name != "size"])
                return found
            accepted = inspect.signature(found).parameters
            takes_any = any(p.kind is p.VAR_KEYWORD for p in accepted.values())
            arguments = {
                name: defaults[name]
                for name, parameter in accepted.items()
                if name in defaults and parameter.default is parameter.empty
            } | {name: value for name, value in given.items() if takes_any or name in accepted}
            _refuse_unused(path, [name for name in given if name not in (*arguments, "size")])
            return found(**arguments)
    finally:
        sys.path.pop(0)


def _definition(path: Path, names: dict[str, Any]) -> Any:
    """`operator`, else the name of the file, else the only function or operator defined there."""
    own = {
        name: value
        for name, value in names.items()
        if not name.startswith("_")
        and (
            isinstance(value, odl.Operator)
            or (inspect.isfunction(value) and value.__module__ == "user_operator")
        )
    }
    for name in ("operator", path.stem, *(own if len(own) == 1 else ())):
        if name in own:
            return own[name]
    raise InputError(
        f"{path} must define `operator`: an ODL operator, or a function that returns one. "
        f"It defines {', '.join(own) or 'neither'}."
    )


def _refuse_unused(path: Path, names: list[str]) -> None:
    if names:
        raise InputError(
            f"The operator in {path} does not take {', '.join(map(flag, names))}. Leave that out, "
            f"or define it as a function of {', '.join(names)}."
        )
