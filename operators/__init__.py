"""Forward problems as plain ODL operators. Copy a file to make your own."""

from .blur import blur
from .cone_beam import cone_beam
from .fan_beam import fan_beam
from .limited_angle import limited_angle

__all__ = ["blur", "cone_beam", "fan_beam", "limited_angle"]
