"""One module per file format, each of which delivers a `Table`. `detect` chooses among them."""
