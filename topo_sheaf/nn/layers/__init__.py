"""The layers. Each learns restriction maps, builds an operator from them, and updates features."""
