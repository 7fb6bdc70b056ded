"""The things that get a prediction. `base` has their interface."""
