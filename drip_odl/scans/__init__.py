"""Measured scans: their files, geometry and corrections."""
