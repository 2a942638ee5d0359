"""What users run. They draw and forward, and hold no agent logic."""
