import numpy as np
import odl
import pytest
import torch
from drip_odl.operators import blur, fan_beam, limited_angle
from drip_odl.operators.blur import Convolution
from drip_odl.operators.geometry import image_space
from helpers import arbitrary_model, distance

from drip_odl import load, wrap
from drip_odl.images.dataset import ImageSets
from drip_odl.images.phantoms import phantoms
from drip_odl.models.catalogue import MODELS
from drip_odl.models.orientation import lean_of, point_spread
from drip_odl.training.examples import OneOperator
from drip_odl.training.loop import Trainer
from drip_odl.training.model_file import save
from drip_odl.training.recipe import Recipe
from drip_odl.training.symmetry import AXES, DIAGONALS, HALF_TURNS, QUARTER_TURNS, symmetry_of


def streak(kernel):
    return Convolution(image_space(48), np.array(kernel, float), periodic=True)


@pytest.mark.parametrize(
    ("operator", "group"),
    [
        (limited_angle(48, 18), QUARTER_TURNS),
        (limited_angle(48, 25), QUARTER_TURNS),
        (fan_beam(48, 20), QUARTER_TURNS),
        (blur(48), QUARTER_TURNS),
        (odl.IdentityOperator(image_space(48)), QUARTER_TURNS),
        (limited_angle(48, 30, 90), DIAGONALS),
        (limited_angle(48, np.linspace(-30, 30, 20)), AXES),
        (limited_angle(48, 20, 45), HALF_TURNS),
        (streak([[1, 1, 1, 1, 1]]), AXES),
        (streak(np.eye(5)), DIAGONALS),
    ],
)
def test_an_operators_symmetry(operator, group):
    assert symmetry_of(point_spread([wrap(operator)])) == group


def trained(model, operator):
    images = phantoms(8, (24, 24), 0)
    examples = OneOperator(wrap(operator), ImageSets(images, images, images, "phantoms"))
    trainer = Trainer(model, examples, Recipe(epochs=5, precision="float32", rate_factor=3))
    while trainer.progress < 1:
        trainer.step()
    return model


def asymmetry(network, move):
    image, hint = torch.rand(2, 1, 1, 24, 24, generator=torch.Generator().manual_seed(0))
    noise = torch.zeros(1, 1, 1, 1)
    change = network(image, hint, noise)[0] - image
    return distance(network(move(image), move(hint), noise)[0] - move(image), move(change))


def turn(image):
    return image.rot90(1, (-2, -1))


def transpose(image):
    return image.mT


@pytest.mark.parametrize(
    ("arc_deg", "kept", "broken"), [(180, turn, transpose), (90, transpose, turn)]
)
def test_a_trained_network_has_its_operators_symmetry_only(arc_deg, kept, broken):
    network = trained(MODELS["guided"](), limited_angle(24, 12, arc_deg)).networks[0]
    assert asymmetry(network, kept) < 1e-3 and asymmetry(network, broken) > 0.1


def test_fine_tuning_leaves_untied_weights_their_own_gradients():
    model = arbitrary_model("unet-post")
    before = model.network.head.bias.detach().clone()
    change = trained(model, limited_angle(24, 12)).network.head.bias.detach() - before
    assert 0 < change.abs().max() < 0.05
    assert change.view(-1, 4).std(1).mean() > 0.1 * change.std()


def on_arc(shape, middle_deg):
    return limited_angle(shape, middle_deg + np.linspace(-25, 25, 9))


@pytest.mark.parametrize("name", ["guided", "hyper-resnet", "unet-post"])
@pytest.mark.parametrize(
    ("middle_deg", "move"), [(160, lambda x: x.flip(-1)), (70, transpose), (110, turn)]
)
def test_a_mirrored_scanner_gives_the_mirrored_image(name, middle_deg, move):
    model, truth = arbitrary_model(name), phantoms(2, (24, 20), 0)
    usual, other = wrap(on_arc((24, 20), 20)), wrap(on_arc(move(truth).shape[-2:], middle_deg))

    def gap():
        found = model.reconstruct(other, other(move(truth)), 0.1).image
        return distance(found, move(model.reconstruct(usual, usual(truth), 0.1).image))

    assert gap() > 0.01
    model.trained["lean"] = lean_of(point_spread([usual]))
    assert gap() < 1e-3


def test_a_model_keeps_its_lean_through_its_file_and_fine_tuning(tmp_path):
    images = phantoms(4, (24, 24), 0)

    def prepared(model, middle_deg):
        sets = ImageSets(images, images, images, "phantoms")
        trainer = Trainer(model, OneOperator(wrap(on_arc(24, middle_deg)), sets), Recipe())
        save(trainer.best_model(), tmp_path / "model.safetensors")
        return load(tmp_path)

    first = prepared(MODELS["guided"](), 20)
    assert first.lean == lean_of(point_spread([wrap(on_arc(24, 20))]))
    lean = first.lean
    assert prepared(first, 110).lean == lean
