"""Files, as the engine takes them."""

import io
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath


def archive(files: Mapping[str, bytes], folders: Iterable[str] = ()) -> bytes:
    """Any user may change them, as an image may run as any. The same files give the same bytes."""
    parents = {str(folder) for name in files for folder in PurePosixPath(name).parents[:-1]}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name in sorted({*folders, *parents}):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o777
            tar.addfile(entry)
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o666
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
