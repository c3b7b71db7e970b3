"""Where an output may go, and how it appears there whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from keyrows.errors import FileError, OptionError
from keyrows.sources.inputs import NO_INPUTS, Inputs


def require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise OptionError(f"Give the path of a file, not {path!r:.60}.")


def destination(
    path: str | os.PathLike[str], inputs: Inputs = NO_INPUTS, overwrite: bool = False
) -> Path:
    """The file that a path of any extension leads to, if it may be written.

    A known input is never replaced. Where there may be unknown ones, an existing file is replaced
    only with `overwrite`.
    """
    require_path(path)
    if not isinstance(overwrite, bool):
        raise OptionError(f"overwrite must be True or False, not {overwrite!r}.")
    with _writing(path):
        if "://" in os.fspath(path):
            raise OSError("outputs go to local files, not to URLs")
        target = Path(os.path.realpath(Path(path).expanduser()))
        if not target.parent.is_dir():
            raise OSError(f"there is no folder {target.parent}")
        if target.exists():
            if not target.is_file():
                raise OSError("it is a folder or a device")
            if any(Path(each).exists() and target.samefile(each) for each in inputs.paths):
                raise OSError("it is one of the inputs. Choose another name")
            if not (inputs.complete or overwrite):
                raise OSError(
                    "it exists, and keyrows cannot tell which files a query, a stream or a Dask "
                    "collection reads. Choose another name, or give overwrite=True if the file "
                    "is not an input"
                )
        if not all(os.access(each, os.W_OK) for each in (target, target.parent) if each.exists()):
            raise OSError("permission denied")
        return target


@contextmanager
def replacing(
    path: str | os.PathLike[str], inputs: Inputs = NO_INPUTS, overwrite: bool = False
) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once the block has ended well."""
    target = destination(path, inputs, overwrite)
    draft = target.with_name(f".keyrows-{os.urandom(8).hex()}.tmp")
    with _writing(path):
        try:
            with draft.open("xb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())  # some filesystems report a full disk only now
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error
