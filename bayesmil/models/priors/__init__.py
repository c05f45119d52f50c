"""A prior weighs the parameters."""
