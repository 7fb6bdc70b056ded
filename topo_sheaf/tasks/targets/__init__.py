"""The kinds of value to predict. `base` has their interface."""
