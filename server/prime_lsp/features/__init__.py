"""What an agent can do beyond its loop. `worker/app.py` builds each feature and wires its hooks."""
