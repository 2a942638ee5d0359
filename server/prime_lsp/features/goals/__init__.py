"""Goals, which keep an agent working until it declares them complete."""
