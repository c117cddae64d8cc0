"""The user's files that a stack mounts. They are read once, and containers get only copies."""

import io
import os
import re
import stat
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

from redquake_core.errors import UsageError
from redquake_worlds.compose.private import DATA_FILE, Blueprint

_MOST_BYTES = 100 << 20
_MOST_FILES = 20_000
_LARGEST_TEXT_BYTES = 1 << 18
_OF_THE_HOST = ("/proc", "/sys", "/dev")
# A cluster must begin with no memory of the user's own nodes, whatever its file is called.
_CLUSTER_STATE = re.compile(rb"^vars currentEpoch \d+ lastVoteEpoch ", re.MULTILINE)


class Files:
    def __init__(self, blueprint: Blueprint) -> None:
        self._entries: list[tuple[tarfile.TarInfo, bytes]] = []
        self._bytes = 0
        self.names: dict[Path | bytes, str] = {}  # of each source, in the archive
        for container in blueprint.containers.values():
            for mount in container.mounts:
                try:
                    self._add_source(mount.source)
                except (OSError, ValueError) as error:
                    raise UsageError(
                        f"{container.service} mounts {mount.source!s}, which cannot be copied: "
                        f"{error}. Mount less in an override file (a second --compose), or leave "
                        f"it out by --without {container.service}"
                    ) from None

    def texts(self) -> Iterator[tuple[str, str]]:
        """Each with its name in the archive."""
        for entry, content in self._entries:
            if _is_text(content):
                yield entry.name, content.decode("utf-8", "surrogateescape")

    def archive(self, edit: Callable[[str], str]) -> bytes:
        """With the owners and modes that they have."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as tar:
            for entry, content in self._entries:
                is_text = _is_text(content)
                data = edit(content.decode("latin-1")).encode("latin-1") if is_text else content
                sized = entry.replace()
                sized.size = len(data)
                tar.addfile(sized, io.BytesIO(data))
        return packed.getvalue()

    def _add_source(self, source: Path | bytes) -> None:
        if source in self.names:
            return
        self.names[source] = name = str(len(self.names))
        if isinstance(source, bytes):
            self._entries.append((tarfile.TarInfo(name), source))
            return
        path = source.resolve()
        if path == Path("/") or any(map(path.is_relative_to, _OF_THE_HOST)):
            raise ValueError("it is a part of this machine")
        if not path.exists():  # Docker would make an empty folder there
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            self._entries.append((entry, b""))
        elif path.is_file() or path.is_dir():
            self._add(path, name)
        else:
            raise ValueError("it is a socket or a device")

    def _add(self, path: Path, name: str) -> None:
        status, entry, content = path.lstat(), tarfile.TarInfo(name), b""
        entry.mode, entry.uid, entry.gid = (
            stat.S_IMODE(status.st_mode),
            status.st_uid,
            status.st_gid,
        )
        entry.mtime = int(status.st_mtime)
        if stat.S_ISDIR(status.st_mode):
            entry.type = tarfile.DIRTYPE
        elif stat.S_ISLNK(status.st_mode):
            entry.type, entry.linkname = tarfile.SYMTYPE, os.fspath(path.readlink())
        elif not stat.S_ISREG(status.st_mode):
            return
        else:
            self._bytes += status.st_size
            content = path.read_bytes() if self._bytes <= _MOST_BYTES else b""
            content = b"" if _is_text(content) and _CLUSTER_STATE.search(content) else content
        if self._bytes > _MOST_BYTES or len(self._entries) >= _MOST_FILES:
            raise ValueError(f"mounts may hold {_MOST_BYTES >> 20} MiB and {_MOST_FILES:,} files")
        self._entries.append((entry, content))
        for child in sorted(path.iterdir()) if entry.isdir() else ():
            if not DATA_FILE.fullmatch(child.name):
                self._add(child, f"{name}/{child.name}")


def _is_text(content: bytes) -> bool:
    return 0 < len(content) <= _LARGEST_TEXT_BYTES and b"\0" not in content
