"""The scikit-learn classes: check settings, call the layers below, hold the result."""
