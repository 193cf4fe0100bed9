"""The boosted trees, against scikit-learn's GradientBoostingClassifier."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier

from disbench.benchmark.metrics.learners.boosting import boost


def oracle(train, factor, test):
    fit = GradientBoostingClassifier(random_state=0).fit(train, factor)
    return fit.predict(test), fit.feature_importances_


def sample(classes, rows, latents=3, seed=0):
    random = np.random.default_rng(seed)
    factor = random.choice(classes, rows, p=random.dirichlet(np.full(classes, 8)))
    codes = random.normal(size=(rows, latents)) + np.outer(factor, random.normal(0, 0.5, latents))
    return codes.astype(np.float32), factor


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_equals_scikit_learn_on_the_training_rows(classes):
    # Latents that cut a node into the same halves tie, which leaves the training rows unaffected.
    codes, factor = sample(classes, 600)
    found, (predicted, importance) = boost(codes, factor, codes), oracle(codes, factor, codes)
    assert np.mean(predicted == factor) < 0.99  # or any classifier that memorises would pass
    np.testing.assert_array_equal(found.predicted, predicted)
    np.testing.assert_allclose(found.importance, importance, atol=0.003)


@pytest.mark.parametrize("classes", [2, 4])
def test_equals_scikit_learn_exactly_where_no_latents_tie(classes):
    codes, factor = sample(classes, 3000)
    codes = codes.round().clip(-1, 1)  # many equal values, and large nodes
    test = np.random.default_rng(1).integers(-4, 5, (500, 3)).astype(np.float32) / 4  # on cuts too
    found, (predicted, importance) = boost(codes, factor, test), oracle(codes, factor, test)
    np.testing.assert_array_equal(found.predicted, predicted)
    np.testing.assert_allclose(found.importance, importance, atol=1e-9)


@pytest.mark.parametrize(
    ("low", "high", "separated"),
    [(0, 5e-8, False), (0, 2e-7, True), (1, 1 + 2**-23, False), (8, 8 + 2**-20, True)],
)
def test_close_values_are_separated_as_in_scikit_learn(low, high, separated):
    factor = np.array([0, 0, 0, 1, 1])
    codes = np.float32([low, high])[factor, None]
    found = boost(codes, factor, codes)
    np.testing.assert_array_equal(found.predicted, oracle(codes, factor, codes)[0])
    np.testing.assert_array_equal(found.predicted, factor * separated)


def test_a_first_split_that_gains_nothing_is_still_made():
    codes = np.float32([[0, 0], [0, 1], [1, 0], [1, 1]] * 3)
    factor = np.array([0, 1, 1, 0] * 3)
    np.testing.assert_array_equal(boost(codes, factor, codes).predicted, factor)


def test_copies_of_a_latent_share_its_importance():
    codes, factor = sample(3, 200, latents=1)
    copies = np.hstack([codes, codes, -2 * codes])
    np.testing.assert_allclose(boost(copies, factor, copies).importance, 1 / 3, atol=0.002)
    assert oracle(copies, factor, copies)[1].min() > 0.1  # it spreads them too, by chance


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(2, 6), st.integers(2, 60), st.permutations(range(4)), st.integers(0, 999))
def test_the_order_of_latents_and_the_names_of_classes_change_nothing(classes, rows, order, seed):
    codes, factor = sample(classes, rows + 50, latents=4, seed=seed)
    plain = boost(codes[:rows], factor[:rows], codes[rows:])
    moved = boost(codes[:rows, order], 7 * factor[:rows] - 3, codes[rows:, order])
    np.testing.assert_array_equal(moved.predicted, 7 * plain.predicted - 3)
    np.testing.assert_array_equal(moved.importance, plain.importance[order])


def test_183_classes_need_a_few_floats_per_row_and_class():
    factor = np.arange(366) % 183
    codes = factor[:, None].astype(np.float32)
    boost(codes[:2], factor[:2], codes)  # compiles
    tracemalloc.start()
    found = boost(codes, factor, codes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(found.predicted, factor)
    assert peak < 5 * 8 * 366 * 183


def python(code, folder, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | variables
    return subprocess.Popen(
        [sys.executable, "-c", code], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    )


def output(process):
    text = process.communicate()[0]
    assert process.returncode == 0
    return text.strip()


def test_listing_the_metrics_does_not_import_numba(tmp_path):
    code = (
        "import sys; from disbench.benchmark.scoring.metric import METRICS;"
        "print('dci' in METRICS.all(), 'numba' in sys.modules)"
    )
    assert output(python(code, tmp_path)) == "True False"


@pytest.mark.slow
def test_compiled_code_survives_racing_jobs_a_damaged_cache_and_no_cache(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "def twice(x):\n    return 2 * x\ndef run(x):\n    return twice(x) + 1\n"
    )
    code = (
        "import kernel; from disbench.benchmark.kernels.compiler import compiled;"
        "run = compiled(kernel.run, 'i8(i8)', [kernel.twice]);"
        "print(run(20), len(run.stats.cache_hits))"
    )
    jobs = [python(code, tmp_path, NUMBA_CPU_NAME=name) for name in ("generic", "generic")]
    jobs.append(python(code, tmp_path))
    assert [output(job).split()[0] for job in jobs] == ["41"] * 3
    cache = tmp_path / "__pycache__"
    assert len(list(cache.glob("*.nbi"))) == 2  # one for each kind of processor
    assert output(python(code, tmp_path)) == "41 1"

    for index in cache.glob("*.nbi"):
        index.write_bytes(b"")
    assert output(python(code, tmp_path)) == "41 0"

    # A file in each folder's place blocks root too, unlike permissions.
    cache.rename(tmp_path / "old")
    cache.touch()
    assert output(python(code, tmp_path, HOME=str(cache), XDG_CACHE_HOME=str(cache))) == "41 0"
