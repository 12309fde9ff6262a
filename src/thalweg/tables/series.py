"""Cells as Polars series, in which results are put together."""

import os
import sys
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.tables.cells import Cells, declared_by
from thalweg.tables.declared import Declared

if TYPE_CHECKING:
    import polars as pl

_SECONDS_TO_ANSWER = 3.0  # for a sort of two rows
_inherited: list[bool] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.append(True) if "polars" in sys.modules else None)


def polars() -> Any:
    """The library. It loads slowly, and waits for ever in a process that was forked after its threads had started."""
    import polars as pl

    if _inherited:
        probe = threading.Thread(target=lambda: pl.DataFrame({"a": [1, 0]}).lazy().sort("a").collect(), daemon=True)
        probe.start()
        probe.join(_SECONDS_TO_ANSWER)
        if probe.is_alive():
            raise RuntimeError(
                "this call needs Polars, which cannot run in a process that was forked after using it. "
                "Start the workers with multiprocessing.get_context('spawn')."
            )
        _inherited.clear()
    return pl


def series_of_objects(objects: list[Any], blank: Any = None) -> "pl.Series":
    """Plain objects keep their own types if they have none in common. `blank` is the type if all are None."""
    pl = polars()
    family = declared_by(objects).family
    if family == "string" and all(cell is None for cell in objects):
        return pl.Series(objects, dtype=blank)
    if family == "datetime" and any(type(cell).__name__ == "date" for cell in objects):
        return pl.Series(np.array(objects, "M8[us]"))
    if family in ("mixed", "nested") or (family == "integer" and not _fit_64_bits(objects)):
        return pl.Series(objects, dtype=pl.Object)
    return pl.Series(objects, dtype=pl.Float64 if family == "float" else None, strict=False)


def _fit_64_bits(integers: list[Any]) -> bool:
    return all(cell is None or -(2**63) <= cell < 2**63 for cell in integers)


def series_of_cells(cells: Cells, blank: Any = None) -> "pl.Series":
    if isinstance(cells.values, np.ndarray):
        values = cells.values
        if (
            cells.is_temporal
            and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns")
            and values.dtype != "M8[D]"
        ):
            values = values.astype("M8[D]" if values.dtype == "M8[M]" else f"{values.dtype.kind}8[us]")
        return polars().Series(np.ascontiguousarray(values), nan_to_null=True)
    series = series_of_objects(cells.values, blank)
    return series if cells.codes is None else series.gather(cells.codes)


def polars_type(declared: Declared) -> Any:
    """None if the declaration leaves it open."""
    pl = polars()
    if declared.is_category and declared.family == "string":
        return pl.Enum(declared.categories) if declared.categories else pl.Categorical
    unit = declared.size if declared.size in ("ms", "ns") else "us"
    if declared.family == "datetime":
        return pl.Datetime(unit, declared.zone or None)
    if declared.family == "duration":
        return pl.Duration(unit)
    if declared.family == "decimal":
        return pl.Decimal(*map(int, declared.size.split(","))) if declared.size else pl.Float64
    usual = {"integer": pl.Int64, "float": pl.Float64}
    if declared.family in usual:
        is_known = declared.size.rstrip("0123456789") in ("Int", "UInt", "Float")
        return getattr(pl, declared.size, usual[declared.family]) if is_known else usual[declared.family]
    return {"string": pl.String, "boolean": pl.Boolean, "date": pl.Date, "time": pl.Time}.get(declared.family)


def as_text(series: "pl.Series") -> "pl.Series":
    pl = polars()
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary, pl.Duration):
        texts = [None if cell is None else str(cell) for cell in series.to_list()]
        return pl.Series(series.name, texts, dtype=pl.String)
    if series.dtype == pl.Time:
        return series.dt.to_string("%H:%M:%S%.f")
    if series.dtype == pl.Datetime:
        return series.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if series.dtype.time_zone else ""))  # type: ignore[attr-defined]
    return series.cast(pl.String)
