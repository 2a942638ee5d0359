"""The core of the product by standard LSP alone, for an editor without our plugin."""
