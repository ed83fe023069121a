"""Training images, phantoms and simulated noise."""
