"""The DRIP models and the networks that they are compared with."""
