"""MCP servers, which cells use as Python objects. Only `connection` imports the SDK."""
