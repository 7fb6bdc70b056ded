"""From columns to what is predicted, and to the splits."""
