"""The IPython shell that runs cells."""
