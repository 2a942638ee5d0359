"""Which hosts a kernel may reach, and the proxy through which it names them."""
