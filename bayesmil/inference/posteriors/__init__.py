"""Each kind of posterior, seen through its predictions."""
