"""Eigenvectors that are multiplied out only when they are read."""

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing  # the module that xarray's guide to lazy loading prescribes

from ridgedist.fitting.base_spectrum import Axes


class _Product(BackendArray):
    def __init__(self, axes: Axes, rank: int) -> None:
        self.axes, self.shape, self.dtype = axes, (len(axes.left), rank), np.dtype(float)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        basic = indexing.IndexingSupport.BASIC
        return np.asarray(indexing.explicit_indexing_adapter(key, self.shape, basic, self.axes.matrix.__getitem__))


def lazy_eigenvectors(axes: Axes, rank: int) -> indexing.LazilyIndexedArray:
    return indexing.LazilyIndexedArray(_Product(axes, rank))
