"""Deblurring photographs of any size."""
