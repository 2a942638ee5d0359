"""The failures that the rest of the program sees."""

from prime_lsp.protocol.errors import PrimeError


class ModelError(PrimeError):
    """A model cannot be chosen, or gave no reply however often it was asked."""


class ContextOverflow(ModelError):
    """The request is larger than the model's window."""


class UnknownModel(ModelError):
    """The model's provider is not set up on this machine."""
