import itertools

import pytest
import torch
from drip_odl.operators import limited_angle
from helpers import arbitrary_model, distance, scan
from torch.nn import functional

from drip_odl import fit_data, wrap
from drip_odl.images.dataset import ImageSets
from drip_odl.images.metrics import psnr
from drip_odl.images.phantoms import phantoms
from drip_odl.images.simulate import augment, log_uniform, measure, with_spots
from drip_odl.models.base import Prediction
from drip_odl.models.catalogue import MODELS
from drip_odl.models.problem import Problem
from drip_odl.training import tensor_file
from drip_odl.training.examples import OneOperator
from drip_odl.training.loop import Trainer
from drip_odl.training.loss import three_term_loss
from drip_odl.training.muon import Muon
from drip_odl.training.optimizers import Optimizers
from drip_odl.training.recipe import Recipe

A = wrap(limited_angle(24, 6))
IMAGES = ImageSets(*(phantoms(n, (24, 24), seed) for seed, n in enumerate((30, 4, 8))), "")
THIN = {"widths": (16, 32), "blocks": (1, 1)}
SMALLER = dict.fromkeys(["guided", "lpd"], THIN | {"rounds": 2})
SMALLER |= {"unet-post": THIN | {"widths": (32, 48)}, "unet-prox": THIN | {"blocks": (2, 2)}}
SMALLER |= {"la-net": {"iterations": 6}, "hyper-resnet": {"iterations": 2}}
SMALLER |= {"neural-pgd": {"layers": 2, "iterations": 2}, "resnet-prox": {"layers": 2}}


@pytest.fixture(autouse=True)
def two_validations(monkeypatch):
    monkeypatch.setattr("drip_odl.training.loop._VALIDATIONS", 2)


def trainer(name, **recipe):
    torch.manual_seed(0)
    model = MODELS[name](**SMALLER.get(name, {}))
    return Trainer(model, OneOperator(A, IMAGES), Recipe(**recipe))


@pytest.mark.parametrize(
    ("name", "optimizer"), [*((name, "muon") for name in MODELS), ("hyper-resnet", "adam")]
)
def test_training_improves_unseen_images(name, optimizer):
    run = trainer(name, epochs=6, optimizer=optimizer)
    b, sigma = measure(A, IMAGES.test, 0.03)
    before = psnr(run.model.reconstruct(A, b, sigma).image, IMAGES.test).mean()
    assert sum(1 for _ in run.run()) == 45
    after = psnr(run.best_model().reconstruct(A, b, sigma).image, IMAGES.test).mean()
    assert after > before + 0.3


@pytest.mark.parametrize("name", ["guided", "la-net"])
def test_a_resumed_run_equals_an_unbroken_one(name, tmp_path):
    whole, first, second = (trainer(name, epochs=1) for _ in range(3))
    list(whole.run())
    list(itertools.islice(first.run(), 3))
    tensor_file.write(tmp_path / "c", "checkpoint", *first.state())
    torch.manual_seed(123)
    second.restore(*tensor_file.read(tmp_path / "c", "checkpoint"))
    list(second.run())
    assert second.history.validations == whole.history.validations
    torch.testing.assert_close(second.state()[0], whole.state()[0], rtol=0, atol=0)


def test_slow_validations_leave_the_minutes_to_training(monkeypatch):
    clock, run = [0.0], trainer("unet-post", minutes=1)

    def taking(seconds, result=None):
        return lambda *_: clock.append(clock[-1] + seconds) or result

    monkeypatch.setattr("drip_odl.training.loop._VALIDATIONS", 6)
    monkeypatch.setattr("drip_odl.training.loop.time.perf_counter", lambda: clock[-1])
    monkeypatch.setattr(OneOperator, "scores", taking(20, torch.ones(1)))
    run.model.register_forward_hook(taking(5))
    run.validate()
    list(run.run())
    assert [entry["step"] for entry in run.history.validations] == [0, 12]


def test_a_batch_with_drafts_starts_from_the_models_own_image(monkeypatch):
    monkeypatch.setattr("drip_odl.training.examples._DRAFTS", [(1.0,)])
    examples, model = OneOperator(A, IMAGES, drafts=True), MODELS["guided"](rounds=2)
    batch = examples.batch(torch.arange(3), torch.full((3,), 0.02))
    passes = []
    model.register_forward_hook(lambda _, given, found: passes.append((given[0], found.image)))
    examples.loss(model, batch, Recipe(precision="float32"), 0.0)
    (first, draft), (second, image) = passes
    alpha = first.start_alpha
    expected = fit_data(A, batch.data, first.in_user_units(draft), alpha).image
    assert distance(second.in_user_units(second.start), expected) < 1e-3
    assert image.requires_grad and not draft.requires_grad


def test_a_budget_cut_to_what_is_spent_keeps_the_trained_weights():
    long, cut = trainer("la-net", epochs=100), trainer("la-net", epochs=0.1)
    list(itertools.islice(long.run(), 3))
    cut.restore(*long.state())
    assert list(cut.run()) == []
    torch.testing.assert_close(cut.best_model().state_dict(), long.model.state_dict())


def test_each_epoch_shows_each_image_once():
    run, seen = trainer("la-net"), []
    for run.history.steps in range(15):
        seen += IMAGES.train[run._indices()].sum((1, 2, 3)).tolist()
    everything = sorted(IMAGES.train.sum((1, 2, 3)).tolist())
    assert sorted(seen[:30]) == sorted(seen[30:]) == everything
    assert seen[:30] != seen[30:]


def test_the_first_budget_to_run_out_counts():
    assert Recipe().progress(90, 1000) == 0.5
    assert Recipe(epochs=4).progress(1e6, 1) == 0.25
    assert Recipe(minutes=1, epochs=4).progress(45, 1) == 0.75


def test_noise_has_the_asked_level_and_is_fresh():
    truth = IMAGES.train
    first, second = (measure(A, truth, 0.05)[0] - A(truth) for _ in range(2))
    assert float(first.norm() / A(truth).norm()) == pytest.approx(0.05, rel=0.03)
    assert abs(torch.cosine_similarity(first.flatten(), second.flatten(), dim=0)) < 0.05
    quartiles = log_uniform(1, 16, 1000).quantile(torch.tensor([0, 0.25, 0.5, 0.75, 1]))
    assert quartiles.tolist() == pytest.approx([1, 2, 4, 8, 16], rel=0.01)


@pytest.mark.parametrize(("shape", "count"), [((2, 2), 8), ((2, 3), 4)])
def test_augmentation_reaches_every_symmetry(shape, count):
    image = torch.arange(shape[0] * shape[1]).reshape(shape).float()
    assert len(augment(image.expand(200, 1, *shape)).unique(dim=0)) == count


def test_spots_are_small_and_both_darker_and_brighter():
    change = with_spots(torch.ones(200, 1, 40, 40)).flatten(1) - 1
    assert 0 < (change != 0).sum(1).min() <= (change != 0).sum(1).max() <= 15**2
    assert -0.8 <= change.min() < -0.7 < 0.7 < change.max() <= 0.8


def test_muon_takes_the_steps_of_torchs_own():
    shapes = [(8, 20), (20, 8), (8, 20), (1, 9)]
    ours, theirs = ([torch.ones(s, requires_grad=True) for s in shapes] for _ in range(2))
    optimizers = Muon(ours, 0.1, 0.2), torch.optim.Muon(theirs, 0.1, 0.2)
    for _ in range(5):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimizer in optimizers:
            optimizer.step()
    for one, other in zip(ours, theirs, strict=True):
        assert distance(one - 0.98**5, other - 0.98**5) < 0.03  # torch's rounds to bfloat16


def test_the_papers_optimiser_is_adam_on_its_schedule():
    ours, theirs = (trainer("resnet-prox").model for _ in range(2))
    optimizers = Optimizers(ours, Recipe(optimizer="paper"))
    adam = torch.optim.Adam(theirs.parameters(), 1e-3, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.StepLR(adam, 20, 0.8)

    def loss(model):
        return 1e-4 * sum((p - 1).square().sum() for p in model.parameters())

    for epoch in range(45):
        ours.zero_grad()
        loss(ours).backward()
        optimizers.step(epoch, 0.5, epoch)
        adam.zero_grad()
        loss(theirs).backward()
        adam.step()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_loss_has_its_three_terms():
    problem = Problem.of(A, *scan(A, 1)[1:])
    image, truth, shooting = torch.rand(3, 1, 1, 24, 24)
    residual = A(image - truth).square().sum() / A.norm**2 + shooting.square().sum()
    expected = (image - truth).square().sum() + 2 * residual
    expected += 0.1 * (image - problem.start).square().sum()
    found = three_term_loss(problem, Prediction(image, shooting), truth, 2, 0.1)
    assert float(found.exp()) == pytest.approx(float(expected) / 24**2, rel=1e-4)


@pytest.mark.parametrize("name", ["guided", "lpd"])
def test_earlier_rounds_have_a_fading_loss_unless_the_model_is_fine_tuned(name):
    examples, model = OneOperator(A, IMAGES), arbitrary_model(name, rounds=3)
    batch, recipe = examples.batch(torch.arange(1), torch.full((1,), 0.02)), Recipe()
    passes = []
    model.register_forward_hook(lambda _, given, found: passes.append((given[0], found.earlier)))
    new = examples.loss(model, batch, recipe, 0.6)
    model.trained["steps"] = 100
    tuned = examples.loss(model, batch, recipe, 0.6)
    problem, earlier = passes[0]
    errors = [functional.mse_loss(image, problem.in_model_units(batch.truth)) for image in earlier]
    assert (new - tuned).item() == pytest.approx(0.2 * (errors[0] * errors[1]).log().item(), 1e-3)
