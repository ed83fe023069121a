import gc
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import drip_odl


def pytest_configure():
    """The workers, which start after this, would otherwise each take every core."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    """The garbage collector need not search the libraries' objects again."""
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports its objects as leaked


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def float32_networks(monkeypatch):
    """The same numbers on every CPU. Tests of bfloat16 ask for it."""
    monkeypatch.setattr("drip_odl.models.precision.has_bfloat16", lambda device: False)


@pytest.fixture(autouse=True)
def astra_on_the_cpu(monkeypatch):
    """ODL's values are the truth of many tests, and its CUDA projector gives slightly others."""
    monkeypatch.setattr("astra.use_cuda", lambda: False)


@pytest.fixture(autouse=True)
def figures_without_layout(monkeypatch):
    """It takes half of a figure's time, and no test can see it."""
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)


@pytest.fixture
def quick_baselines(monkeypatch):
    """Their search for a weight, and their last digits, take most of a small run."""
    monkeypatch.setattr("drip_odl.reports.baselines.best_value", lambda _, guess, **__: guess)
    monkeypatch.setattr("drip_odl.reports.baselines.tv", partial(drip_odl.tv, tolerance=0.05))
    monkeypatch.setattr("drip_odl.reports.baselines._WAVELET_ITERATIONS", 30)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def real_data():
    if "DRIP_ODL_DATA" not in os.environ:
        pytest.skip("DRIP_ODL_DATA is not set")
    return Path(os.environ["DRIP_ODL_DATA"])
