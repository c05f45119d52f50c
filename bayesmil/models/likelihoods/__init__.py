"""A likelihood links a bag's value to its label."""
