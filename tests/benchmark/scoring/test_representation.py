import numpy as np
import pytest

from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.representation import Representation

COLUMNS = {"factor_0": [0, 1], "mean_0": [0.5, 1], "logvar_0": [0, -1], "split": ["train", "test"]}


@pytest.mark.parametrize(("largest", "dtype"), [(127, "int8"), (128, "int16"), (40_000, "int32")])
def test_columns_are_compact_and_read_back_in_numeric_order(largest, dtype):
    random = np.random.default_rng(0)
    mean, logvar = random.normal(size=(2, 5, 12)).astype(np.float32)
    factors = random.integers(largest, size=(5, 11))
    factors[0, 0] = largest
    table = Representation(factors, mean, logvar, np.array([True, False, True, True, False]))
    columns = table.to_columns()
    assert columns["factor_10"].dtype == dtype
    assert columns["mean_11"].dtype == columns["logvar_11"].dtype == np.float32
    assert columns["split"].tolist() == ["train", "test", "train", "train", "test"]
    np.testing.assert_array_equal(columns["mean_10"], mean[:, 10])
    read = Representation.from_columns(dict(sorted(columns.items())))
    np.testing.assert_equal(vars(read), vars(table))


def test_only_the_means_are_required():
    table = Representation.from_columns({"mean_0": [1.0, 2.0], "note": ["a", "b"]})
    assert (table.factors.shape, table.logvar, table.is_train.all()) == ((2, 0), None, True)
    assert list(table.to_columns()) == ["mean_0", "split"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mean_0": [0, np.nan]}, "mean_0 is nan in row 1"),
        ({"mean_0": [1e300, 0]}, "mean_0 is inf in row 0"),
        ({"logvar_0": [0, 100]}, "logvar_0 is 100 in row 1"),
        ({"mean_0": ["a", "b"]}, "mean_0 .* numbers"),
        ({"factor_0": [0.5, 1]}, "factor_0 .* integers"),
        ({"factor_2": [0, 1]}, "no column factor_1"),
        ({"mean_1": [0, 1]}, "one logvar for each mean"),
        ({"mean_0": None}, "no codes"),
        ({"factor_0": [0]}, r"lengths \[1, 2\]"),
        ({"split": ["train", "valid"]}, "'valid' in row 1"),
        ({"prior_0": [0, np.inf]}, "prior_0 is not finite in row 1"),
        ({"prior_0": [0, 1], "prior_1": [0, 1]}, "one prior for each mean"),
    ],
)
def test_a_bad_table_is_refused(change, message):
    columns = {name: values for name, values in (COLUMNS | change).items() if values is not None}
    with pytest.raises(InputError, match=message):
        Representation.from_columns(columns)
