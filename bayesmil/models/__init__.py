"""Each likelihood and prior, as NumPy beside its PyMC builder."""
