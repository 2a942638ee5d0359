"""The commands that the daemon answers itself. `daemon/app.py` routes to them."""
