"""Stored file versions, and the records of changes."""
