from dataclasses import replace
from itertools import pairwise

import odl
import pytest
import torch
from drip_odl.operators import limited_angle
from helpers import arbitrary_model, dense, distance, scan

from drip_odl import fit_data, wrap
from drip_odl.models.embedding import Embedding
from drip_odl.models.potential import Potential
from drip_odl.models.problem import Problem


def potential(shape, per_pixel, **options):
    weights = torch.rand(1, 3, *((6, 6) if per_pixel else (1, 1)), dtype=torch.float64) * 5
    kernel = torch.randn(3, 2, 3, 3, dtype=torch.float64)
    return Potential(kernel, weights, shape, 3.0, torch.randn(3).double(), **options)


@pytest.mark.parametrize("shape", ["tanh", "leaky", "negative"])
@pytest.mark.parametrize("per_pixel", [False, True])
def test_the_potential_is_convex_and_its_gradient_and_bound_are_right(shape, per_pixel):
    phi = potential(shape, per_pixel, dilation=2, padding=2)
    z = torch.randn(1, 2, 6, 6, dtype=torch.float64, requires_grad=True)
    assert distance(phi.gradient(z), torch.autograd.grad(phi.value(z).sum(), z)[0]) < 1e-10
    # The curvature is greatest where the responses are zero (tanh), or all of one sign.
    steepest = replace(phi, offset=0 * phi.offset + {"tanh": 0, "leaky": -1, "negative": 1}[shape])
    for function, point in ((phi.gradient, z), (steepest.gradient, 0 * z)):
        hessian = torch.autograd.functional.jacobian(function, point).reshape(72, 72)
        bound = phi.curvature(z).expand_as(z).flatten().diag()
        assert torch.linalg.eigvalsh(hessian).min() > -1e-9
        assert torch.linalg.eigvalsh(bound - hessian).min() > -1e-9


def dense_minimiser(action, image=None):
    """Problem (9) written out with dense matrices, and minimised by L-BFGS in float64."""
    problem, origin = action.problem, action.origin.double()
    E = action.embedding.lift(torch.eye(problem.colours)[..., None, None]).flatten(1).double()
    matrix = torch.kron(E.contiguous(), dense(problem.A).contiguous())
    groups = [[replace(p, kernel=p.kernel.double()) for p in group] for group in action.potentials]
    groups = [[]] * (action.lead - 1) + groups
    unknown = torch.zeros(len(groups) + 1, *origin.shape, dtype=torch.float64, requires_grad=True)

    def energy():
        z = unknown[-1]
        if image is not None:  # keep Ez at the image
            gap = image - torch.einsum("cl,nlij->ncij", E, z)
            z = z + torch.einsum("cl,ncij->nlij", E, gap)
        misfit = matrix @ z.flatten() - problem.data.flatten()
        kinetic = torch.cat([origin[None], unknown[:-1], z[None]]).diff(dim=0).square().sum() / 2
        phi = sum(
            p.value(z).sum() for group, z in zip(groups, unknown, strict=False) for p in group
        )
        return misfit.square().sum() / 2 + action.alpha[0] * (kinetic + phi)

    def evaluate():
        unknown.grad = torch.autograd.grad(value := energy(), unknown)[0]
        return value

    options = {"tolerance_grad": 1e-9, "tolerance_change": 1e-10, "line_search_fn": "strong_wolfe"}
    torch.optim.LBFGS([unknown], max_iter=2000, history_size=20, **options).step(evaluate)
    return torch.einsum("cl,nlij->ncij", E, unknown[-1]), energy()


CONVEX_MODELS = [
    ("la-net", {"layers": 3, "lead": 1, "potential": "tanh"}),
    ("la-net", {"hidden_channels": 2, "layers": 2, "lead": 3, "potential": "leaky"}),
    ("la-net", {"lead": 10, "colours": 3}),
    ("guided", {}),
    ("guided", {"colours": 3}),
]


@pytest.mark.parametrize(("name", "settings"), CONVEX_MODELS)
def test_it_converges_to_the_dense_minimiser_from_any_start(name, settings):
    A, model = wrap(limited_angle((10, 9), 4)), arbitrary_model(name, 0.05, **settings)
    model.requires_grad_(False)
    truth, b, sigma = scan(A, 1, colours=model.colours)
    problem = Problem.of(A, b, sigma, model.colours)
    action = model.action(problem, model.guide(problem), torch.tensor([2.0]))
    image, energy = dense_minimiser(action)
    assert distance(action.embedding(action.straight_path()[-1]), image) > 0.01  # φ matters
    image, energy = problem.in_user_units(image)[0], energy * problem.brightness[0] ** 2
    usual = model.reconstruct(A, b, sigma, alpha=2.0).image[0]
    starts = torch.stack([usual, 0 * usual, 5 * torch.randn_like(usual)])
    result = model.reconstruct(A, b[[0] * 3], sigma[0], iterations=300, alpha=2.0, start=starts)
    assert max(distance(found, image) for found in result.image) < 1e-3
    assert max(distance(found, energy) for found in result.energy) < 1e-5
    score = dense_minimiser(action, problem.in_model_units(truth))[1] * problem.brightness**2
    assert distance(model.energy(A, b, truth, sigma, alpha=2.0), score) < 1e-3


@pytest.mark.parametrize(("name", "settings"), CONVEX_MODELS)
def test_the_energy_never_rises_at_a_fixed_alpha(name, settings):
    A, model = wrap(limited_angle(16, 5)), arbitrary_model(name, 0.1, **settings)
    _, b, sigma = scan(A, colours=model.colours)
    start = torch.randn(16, 16)
    energies = [
        model.reconstruct(A, b, sigma, count, alpha=1.0, start=start).energy
        for count in (*range(1, 9), 30, 31, 32)
    ]
    assert all((later <= earlier).all() for earlier, later in pairwise(energies))
    assert (energies[-1] < 0.9 * energies[0]).all()


def test_hyper_resnet_shoots_along_the_stationary_equations():
    A, model = wrap(limited_angle(12, 4)), arbitrary_model("hyper-resnet", 0.1)
    problem = Problem.of(A, *scan(A)[1:])
    action = model.action(problem, problem.start, model.alpha(problem))
    path = [z.detach().requires_grad_() for z in model.path(action, model.iterations)]
    gradients = torch.autograd.grad((action.energy(path) / action.alpha).sum(), path)
    # Only z_N is not stationary, and its gradient is the shooting residual.
    assert distance(model(problem).shooting_residual, gradients[-2]) < 1e-4
    for gradient in (*gradients[:-2], gradients[-1]):
        assert gradient.norm() < 1e-3 * gradients[-2].norm()


def test_hyper_resnet_does_not_diverge_beyond_the_iterations_of_its_training():
    A, model = wrap(limited_angle(16, 5)), arbitrary_model("hyper-resnet", 0.1)
    _, b, sigma = scan(A, 4)
    energies = [model.reconstruct(A, b, sigma, n, alpha=1.0).energy for n in (4, 5, 8, 100)]
    assert all((later <= earlier).all() for earlier, later in pairwise(energies))
    model.iterations = 16  # as in the paper
    assert (model.reconstruct(A, b, sigma, alpha=1.0).energy > 10 * energies[0]).all()


def test_the_two_unknown_example_of_the_paper():
    A = odl.MatrixOperator([[1.0, 1.0]])
    E = odl.MatrixOperator([[1.0, 1.0], [1.0, -1.0]])
    assert dense(wrap(A * E)).tolist() == [[2, 0]]
    least_norm = fit_data(A * E, [1.0], alpha=1e-8).image
    guided = fit_data(A * E, [1.0], prior=[0.9, 0.3], alpha=1e-8).image
    assert least_norm.tolist() == pytest.approx([0.5, 0])
    assert guided.tolist() == pytest.approx([0.5, 0.3])  # the fit keeps z_N's null-space part
    assert wrap(E)(guided).tolist() == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize("colours", [1, 3])
def test_the_latent_fit_equals_equation_16(colours):
    A, embedding = wrap(limited_angle(8, 3)), Embedding(colours, 4)
    embedding.rows.data = torch.randn(colours, 4)
    problem = Problem.of(A, *scan(A, 1, colours=colours)[1:], colours)
    z = torch.randn(1, 4, 8, 8)
    AE = torch.kron(embedding.matrix().double(), dense(A).contiguous())
    right = AE.T @ problem.data.double().flatten() + 0.5 * z.flatten()
    expected = torch.linalg.solve(AE.T @ AE + 0.5 * torch.eye(256), right)
    assert distance(embedding.fit(problem, z, torch.tensor([0.5])).flatten(), expected) < 1e-4
