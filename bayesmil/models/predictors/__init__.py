"""A predictor gives each instance a logit."""
