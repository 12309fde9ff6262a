"""The options that say how a file is to be read."""

from collections.abc import Sequence
from dataclasses import dataclass

from thalweg.core.errors import InputError, check_count

FORMATS = ("table", "baskets", "libsvm", "arff", "jsonl")
DATE_ORDERS = ("dmy", "mdy")


@dataclass(frozen=True)
class Reading:
    """See `read_table`. None leaves a choice to be worked out from the file."""

    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    skip: int | None = None
    header: bool | int | None = None
    footer: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name, choices in {"format": FORMATS, "decimal": (".", ","), "date_order": DATE_ORDERS}.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {getattr(self, name)!r}")
        for name in ("skip", "header", "footer"):
            if getattr(self, name) is not None and not isinstance(getattr(self, name), bool):
                check_count(name, getattr(self, name), 0)
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(f"separator must be one plain character, not {self.separator!r}")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(f"there is no text encoding {self.encoding!r}") from error
