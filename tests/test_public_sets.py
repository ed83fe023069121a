"""Downloads, from a loopback server that holds small files of the real formats."""

import hashlib
import http.server
import io
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

from drip_odl import InputError
from drip_odl.images import public_sets
from drip_odl.images.dataset import load_images

PHOTOS = np.random.default_rng(0).integers(1, 256, (7, 3, 96, 96), dtype="uint8")


def stl10():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, images in (
            ("test_X", PHOTOS[5:]),
            ("train_y", PHOTOS[0]),
            ("train_X", PHOTOS[:5]),
        ):
            member = tarfile.TarInfo(f"stl10_binary/{name}.bin")
            member.size = images.size
            archive.addfile(member, io.BytesIO(images.swapaxes(-2, -1).tobytes()))
    return stream.getvalue()


def organcmnist():
    stream, images = io.BytesIO(), PHOTOS[:, 0, :28, :28]
    splits = {"train": images[:4], "val": images[4:5], "test": images[5:]}
    np.savez(stream, train_labels=np.zeros((4, 1)), **{f"{k}_images": v for k, v in splits.items()})
    return stream.getvalue()


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            host.requests += 1
            content = files[self.path[1:]]
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(host.damage(content))

    files = {"stl10": stl10(), "organcmnist": organcmnist()}
    host = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    host.requests, host.damage = 0, lambda content: content
    for name, content in files.items():
        url, md5 = f"http://127.0.0.1:{host.server_port}/{name}", hashlib.md5(content).hexdigest()
        monkeypatch.setitem(public_sets.SOURCES, name, (public_sets.SOURCES[name][0], url, md5))
    monkeypatch.setenv("DRIP_ODL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
    yield host
    host.shutdown()
    host.server_close()


def test_stl10_is_fetched_once_and_read_upright_from_any_copy(server):
    sources = [Path("stl10"), Path("STL10"), Path("cache/stl10_binary.tar.gz"), Path("unpacked")]
    with tarfile.open(fileobj=io.BytesIO(stl10())) as archive:
        archive.extractall("unpacked", filter="data")
    for source in sources:
        sets = load_images(source, (96, 96), cropped=True)
        assert torch.equal(torch.cat([sets.train, sets.val, sets.test]), torch.tensor(PHOTOS) / 255)
        assert len(sets.test) == 2
    assert server.requests == 1


@pytest.mark.parametrize("damage", [lambda content: content[:-100], lambda content: content[::-1]])
def test_a_bad_download_leaves_nothing_and_can_be_repeated(server, damage):
    whole, server.damage = server.damage, damage
    with pytest.raises(InputError, match="could not be downloaded"):
        load_images(Path("organcmnist"), (28, 28))
    assert not list(Path("cache").iterdir())
    server.damage = whole
    sets = load_images(Path("organcmnist"), (28, 28))
    assert torch.allclose(sets.test[:, 0], torch.tensor(PHOTOS[5:, 0, :28, :28]) / 255, atol=1e-6)
