"""Domains: cells, their incidences, and the data on them.

A `Complex` holds labels, weights and features. Its `structure` is the cells alone, and is of one
of the kinds in `kinds.py`. Each kind is a subclass of `Cells`, in a file of its own.
"""
