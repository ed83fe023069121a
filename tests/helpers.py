import pytest
import torch

from drip_odl.cli.main import main
from drip_odl.images.phantoms import phantoms
from drip_odl.images.simulate import measure
from drip_odl.models.catalogue import MODELS

DRIP_MODELS = ["guided", "la-net", "hyper-resnet"]
_SHORTER = {"la-net": {"iterations": 12}, "guided": {"rounds": 3}, "lpd": {"rounds": 3}}


def distance(found, expected):
    """The relative error of `found`."""
    found, expected = (torch.as_tensor(v).detach().double() for v in (found, expected))
    assert found.shape == expected.shape
    return float((found - expected).norm() / expected.norm())


def failure(*arguments):
    """The message that a command ends with."""
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert str(stop.value.code).startswith("error: ")
    return stop.value.code


def dense(A):
    units = torch.eye(A.domain_size, dtype=torch.float64).unflatten(1, A.domain_shape)
    return A(units).flatten(1).T


def dense_fit(matrix, b, prior, alpha):
    """Rows of b and prior, and one α per row."""
    eye = torch.eye(matrix.shape[1], dtype=torch.float64)
    hessians = matrix.T @ matrix + alpha[:, None, None] * eye
    return torch.linalg.solve(hessians, b @ matrix + alpha[:, None] * prior)


def scan(A, count=2, level=0.05, seed=0, colours=1):
    """Phantoms, their noisy data, and its σ."""
    truth = phantoms(count * colours, A.domain_shape, seed).reshape(count, -1, *A.domain_shape)
    return truth, *measure(A, truth, level, torch.Generator().manual_seed(seed))


def arbitrary_model(name, spread=0.02, **settings):
    """Untrained, but with no layer left at zero: what holds for any weights holds for these."""
    torch.manual_seed(1)
    model = MODELS[name](**_SHORTER.get(name, {}) | settings)
    for parameter in model.parameters():
        parameter.data += spread * torch.randn_like(parameter)
    return model.eval()
