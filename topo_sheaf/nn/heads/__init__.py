"""Heads: from hidden features to a model's output, where that takes more than a linear layer."""
