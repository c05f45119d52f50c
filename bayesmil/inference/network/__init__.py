"""Posteriors for SCC-MIL's network, under an `Anchored` prior."""
