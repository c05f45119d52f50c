"""One self-contained HTML page about a fitted model and some bags. Internal: see the command."""
