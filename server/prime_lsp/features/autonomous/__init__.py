"""Runs that go on until their gates pass."""
