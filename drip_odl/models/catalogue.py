"""The models by name."""

from drip_odl.models.base import Model
from drip_odl.models.guided import Guided
from drip_odl.models.hyper_resnet import HyperResNet
from drip_odl.models.la_net import LANet
from drip_odl.models.proximal import NeuralPGD, ResNetProx, UNetProx
from drip_odl.models.rivals import LearnedPrimalDual, UNetPost

MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (
        Guided,
        LANet,
        HyperResNet,
        UNetPost,
        LearnedPrimalDual,
        NeuralPGD,
        ResNetProx,
        UNetProx,
    )
}
