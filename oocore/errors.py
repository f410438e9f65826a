"""What oocore raises and warns."""

import warnings
from importlib import import_module
from typing import Any


class OocoreError(Exception):
    """Bad input, bad options or a damaged store. The message says where, and what to do."""


class OocoreWarning(UserWarning):
    """The work went on, but perhaps not as its caller meant."""


class OptionError(OocoreError, ValueError):
    """An option has a value that it cannot take."""


class UnknownWordError(OocoreError, KeyError):
    """A word is not in the vocabulary."""

    def __str__(self) -> str:
        return str(self.args[0])


class MissingFileError(OocoreError):
    """There is no file or folder at a path."""


class NotFittedError(OocoreError, AttributeError):
    """A model was used before `fit`."""


class DivergenceError(OocoreError):
    """Training overflowed."""


def warn(message: str) -> None:
    warnings.warn(message, OocoreWarning, stacklevel=2)


EXTRAS = {"gensim": "gensim>=4.4", "hdf5": "h5py>=3.11", "s3": "s3fs>=2025.3", "parquet": "pyarrow>=16"}
"""The package that each extra installs. Hints name the package, because oocore itself is on no package index."""


def optional(module: str, extra: str) -> Any:
    """Import a module that comes with an extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise OocoreError(f"This needs {module.split('.')[0]}: pip install '{EXTRAS[extra]}'") from error


def excerpt(text: str | bytes) -> str:
    """A piece of the user's data, short and safe to print in a message."""
    shown = text[:60].decode(errors="replace") if isinstance(text, bytes) else text[:60]
    return repr(shown) + ("..." if len(text) > 60 else "")


def size_text(size: float) -> str:
    scale, unit = next((pair for pair in [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")] if size >= pair[0]), (1e3, "kB"))
    return f"{size / scale:.1f} {unit}"
