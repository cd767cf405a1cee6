"""The error that users can act on."""


class UserError(Exception):
    """A mistake in the input, the settings or the request, told in a sentence that names a fix."""


class StoreError(UserError):
    """Stored data cannot be read. The operator can act on it, but a service's caller cannot."""


class Overtaken(UserError):
    """A writer on another machine has taken over a root in an object store."""
