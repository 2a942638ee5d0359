"""The pictures of cells, for the front ends that run in a terminal."""
