"""What every estimator must do. A new estimator joins by a line in `conftest.ESTIMATORS`."""
