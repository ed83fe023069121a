"""The experiments, figures and claims of the DRIP paper."""
