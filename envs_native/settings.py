"""User input: the base class of configs, reading text files, and the error that bad input raises."""

import os
import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
RawSettings = dict[str, Any]
"""Keys and their values before validation."""


class InputError(ValueError):
    """A setting or a file cannot be used. The message names the cause and is complete without a traceback."""


class Settings(BaseModel):
    """A frozen, hashable set of keys. The docstring under each field is its line in `--help`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    layout_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that change the meaning of an observation's entries, for agents that are not anonymous."""
    convention_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that change the meaning of an action."""
    data_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that name data with a held-out part. Such settings have a key `score_on`, which becomes
    "all" wherever no policy was trained on that data."""
    linked_keys: ClassVar[tuple[str, ...]] = ()
    """Keys of an env whose `inputs` are too large to copy, or may not be passed on. A run records their checksums."""
    reading_keys: ClassVar[dict[str, str]] = {}
    """Keys that say how a file or an external env is read, each mapped to the key that names that source. A run's
    values are not carried over to another source."""
    imitation_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that affect only the demonstrations and the practice episodes."""
    expert_keys: ClassVar[tuple[str, ...]] = ()
    """Those of them that affect only the demonstrations."""
    practice_keys: ClassVar[tuple[str, ...]] = ()
    """Those that affect only the episodes which the policy plays."""
    training_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that affect only the episodes of training."""
    operating_keys: ClassVar[tuple[str, ...]] = ("workers", "timeout")
    """Keys of an env that change no result, so that runs which differ in them resume and compare as the same."""
    scripted_defaults: ClassVar[dict[str, Any]] = {}
    """The defaults that differ where a scripted policy is evaluated or exported with no run."""

    @field_validator("*", mode="before")
    @classmethod
    def _no_flag_for_a_number(cls, value: object, info: ValidationInfo) -> object:
        kind = cls.model_fields[str(info.field_name)].annotation
        takes_flags = any(part is bool or isinstance(part, bool) for part in (kind, *get_args(kind)))
        if isinstance(value, bool) and not takes_flags:
            raise ValueError("should not be true or false")
        return value

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        """Convert the keys of a run of an earlier format, so that it behaves as it did. Values may be text."""
        return stored

    @classmethod
    def implied(cls, given: RawSettings, presets: RawSettings) -> RawSettings:
        """The keys that follow from those that a user has `given`, and so count as given. Values may be text."""
        return {}

    def unused(self) -> dict[str, str]:
        """The keys that have no effect with these settings, each with what it needs. Giving one is refused."""
        return {}

    def untrained_for(self, other: Self) -> list[str]:
        """The values among `other` that a policy trained with these settings has never met, and cannot act under."""
        return []

    def learns(self, policy: str) -> bool:
        """This scripted policy is fitted to the data of `data_keys`, so the test part is kept from it."""
        return False

    def for_copies(self, copies: dict[Path, str]) -> RawSettings:
        """The keys that must change to mean the same for a run's `copies` of the inputs, which are relative paths."""
        return {}

    def inputs(self) -> dict[str, list[Path]]:
        """By key, the files that a run copies or links to: the one that it names, or some in that folder."""
        return {key: [value] for key, value in self if isinstance(value, Path) and value.is_file()}


def _whole_number(value: object) -> object:
    if isinstance(value, str) and "e" in value.lower():
        with suppress(ValueError):
            return float(value)
    return value


Count = Annotated[int, BeforeValidator(_whole_number)]
"""An integer that may be written as 1e6."""

Names = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...],
    BeforeValidator(lambda value: (value,) if isinstance(value, str) else value),
]
"""A list of names, of which a single one needs no brackets."""


def user_path(text: str | os.PathLike[str]) -> Path:
    """With a leading ~ expanded. `Path.expanduser` would raise an error for a name such as ~draft."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def located(text: str, source: object) -> Path:
    """The path `text`, which is part of the setting `source`. In a YAML file it is relative to that file's folder."""
    return (getattr(source, "folder", Path()) / user_path(text)).absolute()


def require(package: str, extra: str, user: str = "This env") -> None:
    if find_spec(package) is None:
        raise InputError(f'{user} needs the {package} package. Install it with: pip install "jaxmarl_lab[{extra}]"')


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Read a user's file, with an InputError for any failure."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'this is not a file' if path.exists() else 'there is no such file'}.")
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: the file is larger than the limit of {max_bytes / 1e6:g} MB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def read_text(path: Path, max_bytes: int) -> str:
    """A user's text file: UTF-8, Windows-1252, or UTF-16 with a byte-order mark as spreadsheets write it."""
    return decoded(read_bytes(path, max_bytes), path)


def decoded(data: bytes, path: Path) -> str:
    """Likewise for the `data` that came from `path`."""
    from bs4.dammit import UnicodeDammit

    if path.suffix.lower() in (".xls", ".xlsb", ".ods"):
        raise InputError(f"{path}: this kind of workbook cannot be read. Save it as .xlsx or as CSV.")
    if not data:
        return ""
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if control := CONTROL_CHARACTER.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(f"{path}: this is not plain text, since line {line} holds {control[0]!r}. Save it as UTF-8.")
    return text
