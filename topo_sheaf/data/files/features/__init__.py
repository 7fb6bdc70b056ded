"""From columns to features, in training and again in prediction."""
