"""The models. Each is an encoder, layers and a head."""
