"""From the tables in several files to one graph in row numbers, by way of node ids."""
