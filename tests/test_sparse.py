import itertools
import json
from pathlib import Path

import numpy as np
import odl
import pytest
import pywt
import scipy.optimize
import torch
from drip_odl.operators import limited_angle
from helpers import dense, distance, failure, scan
from sklearn.linear_model import Lasso

from drip_odl import InputError, load, save, sparse, wrap
from drip_odl.cli.main import main
from drip_odl.sparse.catalogue import SPARSE_MODELS
from drip_odl.sparse.signals import correlated_dictionary, gaussian_dictionary, sparse_signals
from drip_odl.sparse.unrolled import FIRST_WEIGHT
from drip_odl.sparse.wavelets import wavelet_transform
from drip_odl.training.loop import Trainer
from drip_odl.training.recipe import Recipe
from drip_odl.training.sparse_examples import SparseExamples

STORED = Path(__file__).parent / "stored" / "format-1-sparse"


def problem(rows=30, columns=60, sparsity=4, count=6, make=gaussian_dictionary, scale=1.0):
    matrix = scale * make(rows, columns)
    truth = sparse_signals(
        torch.full((count,), sparsity), columns, torch.Generator().manual_seed(1)
    )
    return wrap(odl.MatrixOperator(matrix.numpy())), truth, truth @ matrix.T


def worst(found, expected):
    return max(distance(*pair) for pair in zip(found, expected, strict=True))


@pytest.mark.parametrize("solver", [sparse.ista, sparse.fista])
@pytest.mark.parametrize(("weight", "scale"), [(0.1, 1), (1e-3, 1), (3e4, 1e3)])
def test_soft_thresholding_finds_scikit_learns_minimiser(solver, weight, scale):
    A, _, b = problem(scale=scale)
    b = b + 0.01 * scale * torch.randn_like(b)
    lasso = Lasso(weight / 30, fit_intercept=False, tol=1e-13, max_iter=10**6)
    expected = torch.tensor(lasso.fit(dense(A), b.T.double()).coef_)
    result = solver(A, b, weight)
    assert worst(result.image, expected) < (1e-4 if solver is sparse.fista else 1e-3)
    energy = (A(expected) - b).square().sum(1) / 2 + weight * expected.abs().sum(1)
    assert distance(result.energy, energy) < 1e-4


def test_iht_recovers_with_its_defaults():
    A, truth, b = problem(120, 300, 10, 50)
    assert worst(sparse.iht(A, b, sparsity=10).image, truth) < 1e-3
    assert worst(sparse.iht(A, b, weight=1e-9).image, truth) < 1e-3
    found, bound = sparse.iht(A, b, weight=0.01), (2 * 0.01) ** 0.5 / (1.03 * A.norm)
    costs = (A(found.image) - b).square().sum(1) / 2 + 0.01 * (found.image != 0).sum(1)
    assert distance(found.energy, costs) < 1e-5 and found.energy.mean() < 2 * 10 * 0.01
    assert found.image[found.image != 0].abs().min() >= 0.999 * bound


@pytest.mark.parametrize(
    ("radius", "box"), [(1.5, None), (None, (0, 0.5)), (1.0, (-0.2, 0.4)), (4.0, (0.1, 1))]
)
def test_projected_gradient_against_a_general_solver(radius, box):
    A, _, b = problem(20, 12, count=2)
    matrix, (low, high) = dense(A).numpy(), box or (-9, 9)
    found = sparse.projected_gradient(A, b, radius, box).image
    for image, data in zip(found, b.numpy(), strict=True):
        expected = scipy.optimize.minimize(
            lambda v, data=data: np.sum((matrix @ (v[:12] - v[12:]) - data) ** 2),
            np.zeros(24),
            bounds=[(max(low, 0), high)] * 12 + [(0, max(-low, 0))] * 12,
            constraints={"type": "ineq", "fun": lambda v: (radius or 99) - v.sum()},
            tol=1e-14,
        ).x
        assert distance(image, expected[:12] - expected[12:]) < 1e-3


def test_groups_vanish_together_and_meet_their_optimality_condition():
    A, _, _ = problem()
    labels, truth = np.arange(60) % 12, torch.randn(3, 60) * (torch.arange(60) % 12 < 2)
    b = A(truth)
    x = sparse.fista(A, b, 0.1, groups=labels).image
    pull, lengths = (v.reshape(3, 5, 12) for v in (A.T(b - A(x)), x))
    active = lengths.norm(dim=1, keepdim=True) > 0
    expected = 0.1 * torch.nn.functional.normalize(lengths, dim=1)
    assert distance(pull * active, expected) < 1e-2 and pull.norm(dim=1).max() < 0.101
    assert worst(sparse.iht(A, b, 2, groups=labels).image, truth) < 1e-3
    assert worst(sparse.sbl(A, b, groups=labels).image, truth) < 1e-3


@pytest.mark.parametrize("solver", [sparse.focuss, sparse.sbl])
@pytest.mark.parametrize("as_matrix", [True, False])
def test_reweighting_recovers(solver, as_matrix, monkeypatch):
    monkeypatch.setattr("drip_odl.sparse.reweighted._DENSE_ENTRIES", 1e6 * as_matrix)
    A, truth, b = problem(count=2, scale=50)
    assert worst(solver(A, b).image, truth) < (1e-3 if as_matrix else 1e-2)
    assert worst(solver(A, b + 0.5 * torch.randn_like(b), 0.5).image, truth) < 0.12


def test_the_wavelets_are_pywavelets_and_orthogonal_at_any_size():
    image = torch.rand(32, 64).double()
    expected = pywt.coeffs_to_array(pywt.wavedec2(image.numpy(), "db2", "periodization", 2))[0]
    assert (
        distance(
            wavelet_transform("db2", (32, 64)).forward(image.reshape(1, -1))[0], expected.ravel()
        )
        < 1e-12
    )
    odd, rows = wavelet_transform("sym4", (35, 50)), torch.rand(2, 35 * 50).double()
    assert distance(odd.transpose(odd.forward(rows)), rows) < 1e-10


def test_wavelet_fista_on_a_ray_transform():
    A = wrap(limited_angle(16, 6))
    _, b, _ = scan(A, 1)
    basis = wavelet_transform("haar", (16, 16)).forward(torch.eye(256).double())
    lasso = Lasso(1 / A.range_size, fit_intercept=False, tol=1e-12, max_iter=10**6)
    expected = basis @ torch.tensor(lasso.fit(dense(A) @ basis, b.flatten().double()).coef_)
    assert distance(sparse.fista(A, b, 1.0, basis="haar").image.flatten(), expected) < 2e-3


def test_momentum_survives_the_search_for_a_step(monkeypatch):
    monkeypatch.setattr("drip_odl.sparse.iteration.MAX_ITERATIONS", 3000)
    A = wrap(limited_angle(16, 6))
    _, b, sigma = scan(A, level=0.01)
    found = sparse.fista(A, b, sigma, basis="sym4", tolerance=1e-3)
    assert (
        distance(found.energy, sparse.fista(A, b, sigma, basis="sym4", iterations=1500).energy)
        < 1e-3
    )


def test_a_complex_entry_shrinks_as_one():
    found = sparse.fista(odl.IdentityOperator(odl.cn(2)), np.array([3 + 4j, 0.6 + 0.6j]), 1.0).image
    assert distance(found, [[2.4, 0], [3.2, 0]]) < 1e-4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A, b: sparse.iht(A, b, 0), "from 1 to 60"),
        (lambda A, b: sparse.iht(A, b, 61), "from 1 to 60"),
        (lambda A, b: sparse.iht(A, b), "either"),
        (lambda A, b: sparse.fista(A, b, -1), "zero or more"),
        (lambda A, b: sparse.fista(A, b * torch.nan, 1), "NaN"),
        (lambda A, b: sparse.fista(A, b, 1, basis="db4"), "for images"),
        (lambda A, b: sparse.fista(A, b, 1, groups=[0, 1]), "60 entries"),
        (lambda A, b: sparse.projected_gradient(A, b, 1, (1, 2)), "Raise the radius"),
        (lambda A, b: sparse.sbl(odl.MatrixOperator(np.full((30, 60), np.nan)), b), "not finite"),
        (lambda A, b: SPARSE_MODELS["lista"].of(problem(30, 50)[0]).reconstruct(A, b), "30 × 50"),
        (lambda A, b: SPARSE_MODELS["lista"].of(problem(scale=2)[0]).reconstruct(A, b), "another"),
    ],
)
def test_bad_input_is_named(call, message):
    A, _, b = problem()
    with pytest.raises(InputError, match=message):
        call(A, b)


def test_a_zero_column_and_zero_data():
    A, truth, _ = problem()
    matrix, truth[:, 7], truth[0] = dense(A).float(), 0, 0
    matrix[:, 7] = 0
    A = wrap(odl.MatrixOperator(matrix.numpy()))
    for found in (
        sparse.fista(A, A(truth), 1e-5),
        sparse.focuss(A, A(truth)),
        sparse.sbl(A, A(truth)),
    ):
        assert distance(found.image, truth) < 1e-3 and not found.image[0].any()
    assert not sparse.iht(A, A(truth), 4).image[:, 7].any()
    with pytest.raises(InputError, match="Column 7 is zero"):
        sparse.coherence(A)


def test_diagnostics_against_their_definitions():
    A = problem(6, 9, scale=3)[0]
    unit = dense(A) / 3
    values = torch.stack(
        [torch.linalg.svdvals(unit[:, s]) for s in itertools.combinations(range(9), 3)]
    )
    constant = sparse.restricted_isometry(A, 3)
    assert constant.exact and constant.value == pytest.approx(
        float((values**2 - 1).abs().max()), 1e-5
    )
    assert sparse.coherence(A) == pytest.approx(sparse.restricted_isometry(A, 2).value)
    A = problem(20, 100, make=correlated_dictionary)[0]
    assert "lower bound" in str(sparse.restricted_isometry(A, 8))
    assert sparse.coherence(A, torch.linalg.pinv(dense(A))) < 0.85 < 0.99 < sparse.coherence(A)


@pytest.mark.parametrize("name", ["lista", "lista-untied", "lista-residual", "lstm"])
def test_an_untrained_model_is_its_classical_iteration(name):
    A, _, b = problem(scale=7)
    weight, model = FIRST_WEIGHT * A.T(b).abs().amax(1), SPARSE_MODELS[name].of(A)
    for steps in (1, 5, 16):
        expected = (
            sparse.sbl(A, b, iterations=steps)
            if name == "lstm"
            else sparse.ista(A, b, weight, iterations=steps)
        )
        assert worst(model.reconstruct(A, b, iterations=steps).image, expected.image) < 1e-4


@pytest.mark.parametrize("name", SPARSE_MODELS)
def test_training_helps_and_the_saved_model_ends_in_the_data_fit(name, tmp_path):
    A, truth, _ = problem(12, 30, 3)
    small = {"layers": 4} if "lista" in name or name == "lstm" else {"width": 32, "blocks": 1}
    recipe = Recipe(epochs=1, batch_size=128, noise_percent=(0.01, 0.01))
    trainer = Trainer(SPARSE_MODELS[name].of(A, **small), SparseExamples(A, 3), recipe)
    trainer.validate()
    list(trainer.run())
    assert trainer.history.best_psnr > trainer.history.validations[0]["psnr"] + 0.5
    save(trainer.best_model(), tmp_path / "model.safetensors")
    model = load(tmp_path)
    own = model.operator()
    b = own(truth) + 0.01 * torch.randn(6, 12)
    assert (
        distance(model.reconstruct(own, b).image, trainer.best_model().reconstruct(own, b).image)
        < 1e-6
    )
    assert (own(model.reconstruct(own, b, 0.01).image) - b).norm(
        dim=1
    ).max() <= 1.05 * 0.01 * 12**0.5


@pytest.mark.parametrize("name", SPARSE_MODELS)
def test_sparse_models_of_format_1_still_give_their_signals(name):
    """These files are never regenerated."""
    model, stored = load(STORED / f"{name}.safetensors"), np.load(STORED / "results.npz")
    assert distance(model.reconstruct(model.operator(), stored["data"]).image, stored[name]) < 1e-3


def test_the_command_on_a_users_matrix(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("drip_odl.reports.sparse_study._PATIENCE", 30)
    np.savetxt("mine.csv", gaussian_dictionary(10, 20), delimiter=";")
    command = ["train-sparse", "--dictionary", "mine.csv", "--model", "lista", "--minutes", "0.01"]
    main([*command, "--test-signals", "20", "--out", "run"])
    report = json.loads(Path("run/report.json").read_text())
    assert len(report["error_db_by_iteration"]["lista"]) == 16 and Path("run/recovery.png").exists()
    assert report["support_recovered"]["SBL"][0] == 1 and "coherence" in capsys.readouterr().out
    assert "another run" in failure(*command, "--out", "run")
    assert "from 1 to 20" in failure(*command, "--sparsity", "21")
    assert "for images" in failure("compare", "--model", "run/lista.safetensors")
