"""Model files. Their format is described in docs/architecture.md."""
