"""The data fit, the noise estimate and the choice of α."""
