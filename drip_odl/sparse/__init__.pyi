from .diagnostics import coherence as coherence
from .diagnostics import restricted_isometry as restricted_isometry
from .reweighted import focuss as focuss
from .reweighted import sbl as sbl
from .thresholding import fista as fista
from .thresholding import iht as iht
from .thresholding import ista as ista
from .thresholding import projected_gradient as projected_gradient
