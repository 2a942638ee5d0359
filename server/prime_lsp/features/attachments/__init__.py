"""Files, selections and pictures that come with a prompt."""
