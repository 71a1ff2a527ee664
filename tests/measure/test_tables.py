import csv
import io
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import torch

from divnorm.errors import UserError
from divnorm.measure.tables import as_csv

Pair = namedtuple("Pair", "a b")


@pytest.mark.parametrize(
    ("returned", "text"),
    [
        ([{"id": "007", "block": "1.10", "note": "NA"}], "id,block,note\n007,1.10,NA\n"),
        ([{"a": 2**60 + 1, "b": 1}, {"b": 0.5}], "a,b\n1152921504606846977,1\n,0.5\n"),
        ({"a": [1, None], "b": torch.tensor([0.5, 2], requires_grad=True)}, "a,b\n1,0.5\n,2.0\n"),
        ([{"a": torch.tensor(0.1234567, requires_grad=True), "b": np.float32(0.1)}], "a,b\n0.1234567,0.1\n"),
        ([Pair(np.ma.masked, [np.int64(1), torch.tensor(2)])], 'a,b\n,"[1, 2]"\n'),
        (pd.DataFrame({"a": [1, 2]}, ["mean", "max"]), "index,a\nmean,1\nmax,2\n"),
        (pd.Series([3], pd.Index([1], name="block"), name="a"), "block,a\n1,3\n"),
        (pd.concat([pd.DataFrame({"a": ["x"]})] * 2), "a\nx\nx\n"),
        ([], "\n"),
    ],
)
def test_rows_are_stored_as_they_were_returned(returned, text):
    assert as_csv(returned, "my:rows") == text


def test_a_long_array_is_stored_whole():
    (row,) = csv.DictReader(io.StringIO(as_csv([{"all": np.arange(2000)}], "my:rows")))
    assert row["all"] == str(list(range(2000)))


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([{"seed": 5}], "my:rows has a column 'seed'"),
        (pd.DataFrame({"a": [1]}, pd.Index(["x"], name="model")), "column 'model'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns"),
        (pd.DataFrame({("a", "mean"): [1]}), "several levels"),
        (None, "returned nothing"),
        (0.5, "must return"),
    ],
)
def test_what_cannot_be_stored_is_refused(returned, message):
    with pytest.raises(UserError, match=message):
        as_csv(returned, "my:rows")
