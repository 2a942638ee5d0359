"""Where each provider is, its keys, and what is known of its models."""
