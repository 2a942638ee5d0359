"""Commands between our own processes. They may change in any release."""
