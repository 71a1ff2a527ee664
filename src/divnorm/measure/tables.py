"""A measurement's table: from arrays or whatever its function returns, to CSV text that holds the same."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from divnorm.analysis.arrays import is_tensor, plain
from divnorm.errors import UserError
from divnorm.results.measurement import check_columns

COLOURS = ("red", "green", "blue")


def tidy(values: np.ndarray, name: str, **axes: Iterable[Any]) -> pd.DataFrame:
    """One row for each element, with a column for each axis."""
    index = pd.MultiIndex.from_product([list(labels) for labels in axes.values()], names=list(axes))
    return pd.DataFrame({name: values.ravel()}, index).reset_index()


def as_csv(result: Any, function: str) -> str:
    table = as_table(result, function)
    check_columns(list(map(str, table.columns)), function)
    text: str = table.to_csv(index=False)
    return text


def as_table(result: Any, function: str) -> pd.DataFrame:
    if result is None:
        raise UserError(f"{function} returned nothing. It must return a DataFrame, or a list of rows.")
    try:
        return _table(result)
    except (TypeError, ValueError) as error:
        raise UserError(f"{function} must return a DataFrame, or a list of rows as dictionaries: {error}") from error


def _table(result: Any) -> pd.DataFrame:
    if isinstance(result, Mapping):
        result = {name: _column(values) for name, values in result.items()}
    elif isinstance(result, np.ndarray) or is_tensor(result):
        result = plain(result, "the result")
    elif not isinstance(result, pd.DataFrame | pd.Series):
        # As objects, or one missing value would turn a column's whole numbers into floats.
        result = pd.DataFrame(result, dtype=object)
    table = pd.DataFrame(result)
    if table.columns.nlevels > 1:
        raise ValueError("its columns have several levels of names")
    # Unnamed numbers only count the rows. Any other index is part of the result.
    if any(table.index.names) or (len(table) and not pd.api.types.is_integer_dtype(table.index)):
        table = table.reset_index(allow_duplicates=True)
    for place in np.flatnonzero(table.dtypes == "object"):
        cells = [_cell(value, table.columns[place]) for value in table.iloc[:, place]]
        table.isetitem(place, pd.Series(cells, table.index, object))
    return table


def _column(values: Any) -> Any:
    return np.fromiter(values, object) if isinstance(values, list | tuple) else plain(values, "a column")


def _cell(value: Any, column: object) -> Any:
    """Printing would turn a tensor into `tensor(0.1235)`, and leave out the middle of a long array."""
    if isinstance(value, list | tuple):
        items = [_cell(item, column) for item in value]
        items = [item.item() if isinstance(item, np.generic) else item for item in items]
        return items if isinstance(value, list) else tuple(items)
    value = None if value is np.ma.masked else plain(value, f"the column {column}")
    if isinstance(value, np.ndarray):
        return value.tolist() if value.ndim else value[()]
    return value
