"""A stored density model of either family."""

from thalweg.core.errors import InputError
from thalweg.core.storage import Stored
from thalweg.queries.model import TableModel


def model_from(stored: Stored) -> TableModel:
    about = stored.description
    if "density" not in about:
        raise InputError(f"a {about['model']} is not a density model; use `thalweg predict` or thalweg.load")
    if about["density"] == "orderless":
        from thalweg.queries.orderless.model import OrderlessModel

        return OrderlessModel.from_stored(stored)
    from thalweg.queries.bit_model import BitModel

    return BitModel.from_stored(stored)
