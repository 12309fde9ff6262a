"""Tensors, and data loaders, as rows that a method can choose from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.errors import InputError


class Batch(NamedTuple):
    inputs: Any  # a tensor, or a tuple or a dict of the module's arguments
    targets: Any


def each_tensor(change: Callable[[Any], Any], nest: Any) -> Any:
    """Through tuples and dicts. A tensor that is there twice stays one, so that a loss can differentiate by it."""
    changed: dict[int, Any] = {}

    def visit(part: Any) -> Any:
        if hasattr(part, "items") and not hasattr(part, "shape"):
            return {name: visit(value) for name, value in part.items()}
        if isinstance(part, tuple) or (isinstance(part, list) and all(hasattr(own, "requires_grad") for own in part)):
            return tuple(map(visit, part))
        if part is not None and id(part) not in changed:
            changed[id(part)] = change(part)
        return changed.get(id(part))

    return visit(nest)


def count_rows(lengths: set[int]) -> int | None:
    if len(lengths) > 1 or 0 in lengths:
        raise InputError(f"the data must have the same, non-zero number of rows, not {sorted(lengths)}")
    return min(lengths, default=None)


class TorchRows:
    """Batches come on the device of the tensor `like`, with their floats in its precision."""

    def __init__(self, inputs: Any, targets: Any, like: Any) -> None:
        import torch

        self._torch = torch
        self._like = like
        self._loader = None
        self.batch_size: int | None = None
        if isinstance(inputs, torch.utils.data.DataLoader):
            if targets is not None:
                raise InputError("a DataLoader brings its own targets")
            self._loader = inputs
            self._indices = self._indices_of(inputs)
            self.batch_size = inputs.batch_size
            self.count = count_rows({len(self._indices)})
        else:
            self._data = each_tensor(self._placed, (inputs, targets))
            lengths = set[int]()
            each_tensor(lambda tensor: lengths.add(len(tensor)), self._data)
            self.count = count_rows(lengths)

    def _indices_of(self, loader: Any) -> np.ndarray:
        data = self._torch.utils.data
        sampler = loader.sampler
        if isinstance(loader.dataset, data.IterableDataset) or loader.batch_size is None:
            raise InputError("a DataLoader needs a batch_size, and a data set with numbered rows, not an iterable one")
        if isinstance(sampler, data.SubsetRandomSampler):
            return np.array(sampler.indices)
        if type(sampler) not in (data.SequentialSampler, data.RandomSampler):
            raise InputError(f"a DataLoader with a {type(sampler).__name__} is not supported: methods choose the rows")
        return np.arange(len(loader.dataset))

    def _placed(self, array: Any) -> Any:
        array = array if hasattr(array, "requires_grad") else np.array(array)
        tensor = self._torch.as_tensor(array, device=self._like.device).contiguous()  # or each batch would be copied
        return tensor.to(self._like.dtype) if tensor.is_floating_point() else tensor

    def batch(self, rows: np.ndarray | slice) -> Batch:
        if self._loader is None:
            return Batch(*each_tensor(lambda tensor: tensor[rows].contiguous(), self._data))
        dataset = self._loader.dataset
        indices = self._indices[rows]
        is_plain = self._loader.collate_fn is self._torch.utils.data.default_collate
        if is_plain and type(dataset) is self._torch.utils.data.TensorDataset:
            parts = dataset[indices]
        else:
            parts = self._loader.collate_fn([dataset[index] for index in indices.tolist()])
        parts = each_tensor(self._placed, tuple(parts) if isinstance(parts, list) else parts)
        if not isinstance(parts, tuple):
            return Batch(parts, None)
        if len(parts) == 1:
            return Batch(parts[0], None)
        return Batch(parts[0] if len(parts) == 2 else parts[:-1], parts[-1])
