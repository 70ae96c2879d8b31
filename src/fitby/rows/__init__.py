"""A source's batches, cut into pieces and evaluated: keys, x, y, weights and order."""
