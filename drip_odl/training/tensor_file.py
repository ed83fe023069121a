"""Tensors and a JSON record in one safetensors file, with a version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from drip_odl.errors import InputError, blame
from drip_odl.files import write_atomically

FORMAT_VERSION = 1


def _checksum(tensors: dict[str, Tensor], record: str) -> str:
    digest = hashlib.sha256(record.encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()


def write(path: Path, kind: str, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    text = json.dumps(record)
    metadata = {
        "format": f"drip-odl {kind}",
        "format_version": str(FORMAT_VERSION),
        "record": text,
        "sha256": _checksum(tensors, text),
    }
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def read(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not path.is_file():
        raise InputError(f"There is no {kind} at {path}. Check the path.")
    remedy = "Copy it again from its source, or train again."
    # Read once: `safe_open` opens the path twice, and a running training may replace it between.
    content = path.read_bytes()
    with blame(f"{path} is damaged or is not a {kind} file", remedy):
        tensors = safetensors.torch.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        metadata = header.get("__metadata__", {})
        if metadata.get("format") != f"drip-odl {kind}":
            raise InputError(f"{path} is not a drip-odl {kind}. Give a run's {kind}.safetensors.")
        if int(metadata["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{path} is from a newer drip-odl. Upgrade drip-odl to open it.")
        if _checksum(tensors, metadata["record"]) != metadata["sha256"]:
            raise InputError(f"{path} is damaged: its checksum does not match. {remedy}")
        return tensors, json.loads(metadata["record"])
