"""Saved runs: their folders, their manifests, and predicting with them."""
