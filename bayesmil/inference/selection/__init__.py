"""Projection predictive selection of features (Piironen, Paasiniemi and Vehtari 2020).

A submodel is not fitted to the labels, but to a reference model's predictions for the same bags,
which are the labels less much of their noise.
"""
