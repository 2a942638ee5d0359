"""What a confined process may do, and the supervisor that sees each of its calls beforehand.

The supervisor runs in a kernel's keeper. The worker and the daemon share its rules from here, so
this package imports nothing else of prime-lsp.
"""
