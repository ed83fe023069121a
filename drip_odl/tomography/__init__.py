"""From a measured scan to an image, with a model."""
