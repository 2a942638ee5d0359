"""Saving a kernel's variables, and loading them again. `runtime/pickling.py` cannot move
here, because stored snapshots name that module.
"""
