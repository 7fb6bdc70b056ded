"""PyTorch Geometric: lifted graphs, their batches, and its ``(x, edge_index)`` call."""
