"""Model files. Their format is described in docs/model-files.md."""
