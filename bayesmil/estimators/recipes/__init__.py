"""How an estimator's settings become one `Model`, and its fit their attributes."""
