"""Save a fitted model as one zip file: a JSON manifest, NumPy arrays and the trees' own formats.

In the manifest, a value is plain JSON or ``{kind: content}``. The names in ``saved_kinds``, and the
attributes of those classes, are the format. A class may move, but its kind must stay. If its
attributes change, raise ``FORMAT`` and add a step to ``migrations``.
"""

import io
import json
import math
import os
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from howsure.migrations import MIGRATIONS, RETIRED
from howsure.saved_kinds import CLASSES, FORMS, kind_of
from howsure.wrappers import unwrap

FORMAT = 2
MANIFEST = "howsure.json"


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a fitted model, or a pipeline that ends in one. A failed save leaves ``path`` alone.

    Later releases of howsure open what this one saves. Our own models are held as plain arrays,
    and XGBoost, LightGBM and CatBoost trees in those libraries' own formats. Only what has no other
    form is pickled: scikit-learn's transformers, splitters and trees (the default of
    ``IBUGRegressor``), which need the same version of scikit-learn to load, and your own functions
    and classes, which must be importable where you load them.
    """
    final = unwrap(model)[1]
    if not hasattr(final, "predict_distribution") and not hasattr(final, "predict_interval"):
        raise TypeError(f"save takes a howsure model and then a path, got {type(final).__name__}.")
    if not any(name.endswith("_") for name in vars(final)):
        raise NotFittedError(f"This {type(final).__name__} is not fitted yet. Call fit first.")
    path = Path(path).resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save in.")
    with TemporaryDirectory(dir=path.parent) as folder:  # a rename is atomic only on one disk
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                manifest = {"format": FORMAT, "model": _Writer(archive).pack(model)}
                archive.writestr(MANIFEST, json.dumps(manifest))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def load(path: str | os.PathLike, allow_pickle: bool = True) -> Any:
    """Read what :func:`save` wrote.

    A pickled part can run any code as it loads, so load only files that you trust.
    ``allow_pickle=False`` refuses a file that has such a part.
    """
    try:
        with ZipFile(path) as archive:
            if MANIFEST not in archive.namelist():
                raise BadZipFile(f"It has no {MANIFEST}")
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] > FORMAT:
                raise ValueError(
                    f"{path} is in format {manifest['format']}, and this release of howsure reads "
                    f"formats up to {FORMAT}. Upgrade howsure."
                )
            return _Reader(archive, manifest["format"], allow_pickle).unpack(manifest["model"])
    except (BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged, or is not from howsure.save. {error}.") from error


class _Writer:
    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.arrays: dict[int, tuple[str, np.ndarray]] = {}  # held, so that no id is reused

    def pack(self, value: Any) -> Any:
        """The manifest's entry for ``value``. Bulky parts go into files of their own."""
        kind = kind_of(value)
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if type(value) is list:
            return [self.pack(item) for item in value]
        if type(value) is bytes:
            return {"bytes": self._write(value, "bin")}
        if type(value) is np.ndarray and value.dtype != object:
            return {"array": self._write_array(value)}
        if kind in FORMS:
            return {kind: self.pack(list(FORMS[kind].take_apart(value)))}
        if kind in CLASSES:
            state = getattr(value, "_asdict", value.__getstate__)() or {}
            return {kind: {name: self.pack(part) for name, part in state.items()}}
        return {"pickle": self._write(self._pickle(value), "pickle")}

    def _write(self, content: bytes, suffix: str) -> str:
        name = f"{len(self.archive.filelist)}.{suffix}"
        self.archive.writestr(name, content)
        return name

    def _write_array(self, array: np.ndarray) -> str:
        if id(array) not in self.arrays:
            name = f"{len(self.archive.filelist)}.npy"
            with self.archive.open(name, "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
            self.arrays[id(array)] = name, array
        return self.arrays[id(array)][0]

    def _pickle(self, value: Any) -> bytes:
        pack = self.pack

        class Pickler(pickle.Pickler):
            def persistent_id(self, part: Any) -> Any:
                """A model inside a pickled object, such as a search, keeps its stable form."""
                return pack(part) if kind_of(part) in CLASSES else None

        try:
            Pickler(buffer := io.BytesIO(), protocol=5).dump(value)
        except (pickle.PicklingError, AttributeError) as error:
            raise TypeError(
                f"Cannot save {value!r}. Define each function and class that it uses at the top "
                "level of a module, not as a lambda or inside a function."
            ) from error
        return buffer.getvalue()


class _Reader:
    def __init__(self, archive: ZipFile, version: int, allow_pickle: bool) -> None:
        self.archive, self.allow_pickle = archive, allow_pickle
        self.migrations = [MIGRATIONS[older] for older in range(version, FORMAT)]
        self.arrays: dict[str, np.ndarray] = {}

    def unpack(self, entry: Any) -> Any:
        """The value that an entry of the manifest stands for."""
        if isinstance(entry, list):
            return [self.unpack(item) for item in entry]
        if not isinstance(entry, dict):
            return entry
        ((kind, content),) = entry.items()
        if kind in RETIRED:
            return None
        if kind in FORMS:
            return FORMS[kind].put_together(*self.unpack(content))
        if kind in CLASSES:
            state = {name: self.unpack(part) for name, part in content.items()}
            value = _rebuild(resolve_name(CLASSES[kind]), state)
            for migrate in (steps[kind] for steps in self.migrations if kind in steps):
                migrate(value)
            return value
        readers: dict[str, Callable[[str], Any]] = {
            "float": float,
            "bytes": self.archive.read,
            "array": self._read_array,
            "pickle": self._unpickle,
        }
        if kind not in readers:
            raise ValueError(f"This release of howsure cannot load a {kind!r}. Upgrade howsure.")
        return readers[kind](content)

    def _read_array(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            content = io.BytesIO(self.archive.read(name))  # whole, so that its checksum comes first
            self.arrays[name] = np.load(content, allow_pickle=False)
        return self.arrays[name]

    def _unpickle(self, name: str) -> Any:
        if not self.allow_pickle:
            raise ValueError("Part of this model is pickled. If you trust it, allow_pickle=True.")
        unpack = self.unpack

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, entry: Any) -> Any:
                return unpack(entry)

        return Unpickler(io.BytesIO(self.archive.read(name))).load()


def _rebuild(cls: type, state: dict[str, Any]) -> Any:
    if issubclass(cls, tuple):
        return cls(**state)
    # An estimator starts from its defaults, so that it has the parameters added since it was saved.
    value: Any = cls() if issubclass(cls, BaseEstimator) else object.__new__(cls)
    getattr(value, "__setstate__", vars(value).update)(state)
    return value
