"""A pooling joins the logits of a bag's instances into one value."""
