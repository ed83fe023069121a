"""The paper's data sets: their download, and STL-10's format."""

import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pooch

from drip_odl.errors import InputError, blame
from drip_odl.images.formats import Stack, from_array

_MEDMNIST = "https://zenodo.org/records/10519652/files"
SOURCES = {
    "stl10": (
        "stl10_binary.tar.gz",
        "http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz",
        "91f7769df0f17e558f3565bffb0c7dfb",
    ),
    "organcmnist": (
        "organcmnist.npz",
        f"{_MEDMNIST}/organcmnist.npz?download=1",
        "b9ceb9546e10131b32923c5bbeaea2b1",
    ),
    "organcmnist_128": (
        "organcmnist_128.npz",
        f"{_MEDMNIST}/organcmnist_128.npz?download=1",
        "773c1f009daa3fe5d9a2a201b2a7ed94",
    ),
}
"""By name: the file, its address and its MD5 sum."""
_STL10_SPLITS = {"train_x.bin": "train", "test_x.bin": "test"}


def located(path: Path) -> Path:
    """`path`, unless nothing is there and it names a public set: then its verified copy."""
    if path.exists() or str(path).lower() not in SOURCES:
        return path
    file, url, md5 = SOURCES[str(path).lower()]
    cache = pooch.create(
        pooch.os_cache("drip-odl"),
        base_url="",
        env="DRIP_ODL_CACHE",
        registry={file: f"md5:{md5}"},
        urls={file: url},
    )
    with blame(
        f"{path} could not be downloaded whole", f"Try again, or fetch {url} and give its path."
    ):
        return Path(cache.fetch(file, progressbar=True))


def is_stl10(path: Path) -> bool:
    return path.name.lower().endswith((".tar.gz", ".tgz", ".tar")) or bool(_stl10_files(path))


def stl10_stacks(path: Path) -> Iterator[tuple[str, Stack]]:
    """From the archive, the folder that it unpacks to, or one of its files."""
    with blame(f"{path} cannot be read as STL-10", "Download it again."):
        for name, content in _stl10_contents(path):
            images = np.frombuffer(content, "uint8").reshape(-1, 3, 96, 96).transpose(0, 3, 2, 1)
            yield _STL10_SPLITS[name.lower()], from_array(images, f"{name} in {path}")


def _stl10_files(path: Path) -> list[Path]:
    candidates = [path, *path.glob("*.bin"), *path.glob("stl10_binary/*.bin")]
    return sorted(file for file in candidates if file.name.lower() in _STL10_SPLITS)


def _stl10_contents(path: Path) -> Iterator[tuple[str, bytes]]:
    if files := _stl10_files(path):
        yield from ((file.name, file.read_bytes()) for file in files)
        return
    missing = set(_STL10_SPLITS)
    with tarfile.open(path) as archive:
        for member in archive:
            name = Path(member.name).name
            if name.lower() in missing and (stream := archive.extractfile(member)):
                yield name, stream.read()
                missing.remove(name.lower())
                if not missing:  # the rest is gigabytes of unlabelled images
                    return
    if len(missing) == len(_STL10_SPLITS):
        raise InputError(f"{path} is not STL-10's archive. Unpack it, and give the folder.")
