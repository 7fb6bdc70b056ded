"""Ranks, kernels and least singular values of sparse matrices. Nothing here knows of sheaves."""
