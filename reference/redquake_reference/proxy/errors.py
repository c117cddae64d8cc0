"""The proxy's own error replies. The code tells a client whether its command may have run."""

from redquake_reference.wire import Error

CROSS_SHARD = "CROSSSLOT Keys in request don't hash to the same shard"


class ShardError(Error):
    """A shard gave no reply."""

    template: str

    def __init__(self, cause: str) -> None:
        super().__init__(self.template.format(cause))
        self.cause = cause


class ShardDown(ShardError):
    template = "SHARDDOWN {}; the command did not run"


class Uncertain(ShardError):
    template = "UNCERTAIN {}; the command may have run"


def unsupported(what: str) -> Error:
    return Error(f"ERR the proxy does not support {what}")
