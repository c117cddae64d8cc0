"""Every error but `OutcomeUnknown` means that the request surely had no effect."""


class LockError(Exception):
    pass


class NotAcquired(LockError):
    """Another had the lock, for as long as the caller would wait."""


class LockLost(LockError):
    """The lease or the session is over, or the grant was already released."""


class Unavailable(LockError):
    """No node with a leader could be reached, or the service is full."""


class OutcomeUnknown(LockError):
    """The request may have taken effect, or may yet."""
