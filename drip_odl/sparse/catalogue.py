"""The learned sparse models by name."""

from drip_odl.sparse.learned import SparseModel
from drip_odl.sparse.networks import AutoEncoder, LearnedMeasurements, SupportNetwork
from drip_odl.sparse.unrolled import BayesianLstm, Lista, ResidualLista, UntiedLista

SPARSE_MODELS: dict[str, type[SparseModel]] = {
    model.name: model
    for model in (
        Lista,
        UntiedLista,
        ResidualLista,
        SupportNetwork,
        BayesianLstm,
        AutoEncoder,
        LearnedMeasurements,
    )
}
