"""How a model reaches instances: standardised blocks, from memory, files or a cluster."""
