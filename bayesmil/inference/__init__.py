"""Methods that turn a model and data into a posterior, and the checks of that posterior."""
