"""The package's own sampler, and the run that gives MIRVM its chains."""
