"""Keep each image's features on disk, under a key made from its content and the settings."""

import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
from sklearn.utils.validation import check_memory

from bayesmil import __version__
from bayesmil.images.encoders import is_network
from bayesmil.images.loading import REVISION, ImageLike


class Cache:
    """Results by image, for one choice of `settings`. With no `memory` it only computes."""

    def __init__(self, memory: Any, *settings: Any) -> None:
        memory = check_memory(os.fspath(memory) if isinstance(memory, os.PathLike) else memory)
        self._recall = None
        if memory.location is not None:
            self._recall = memory.cache(_recall, ignore=["compute"], verbose=0)
            self._settings = joblib.hash([__version__, REVISION, *map(_fingerprint, settings)])

    def get[T](self, image: ImageLike, compute: Callable[[], T]) -> T:
        """What `compute` returns, now or when it was first called for the same content."""
        if self._recall is None:
            return compute()
        if not isinstance(image, str | os.PathLike):
            return self._recall(self._settings, joblib.hash(image), compute)
        try:
            with Path(image).open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            return compute()  # It will say what is wrong with the file.
        return self._recall(self._settings, content, compute)


def _recall[T](settings: str, content: str, compute: Callable[[], T]) -> T:
    return compute()


def _fingerprint(setting: Any) -> Any:
    """Functions pickle by name alone: add their code, so that an edit is noticed."""
    if not callable(setting):
        return setting
    if is_network(setting):  # Its pickle differs from run to run.
        return repr(setting), [own.cpu().float().numpy() for own in setting.state_dict().values()]
    return cloudpickle.dumps((setting, setting.__code__ if inspect.isfunction(setting) else None))
