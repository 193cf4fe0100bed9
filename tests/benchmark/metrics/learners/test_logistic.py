import numpy as np

from disbench.benchmark.metrics.learners import logistic


def test_wide_codes_get_the_logits_of_the_narrow_way(monkeypatch):
    random = np.random.default_rng(0)
    train, test = random.normal(size=(2, 200, 4))
    members = np.arange(3)[:, None] == (train[:, :3] + random.normal(size=(200, 3))).argmax(axis=1)
    narrow = logistic.cross_validated_logits(train, members, test)
    monkeypatch.setattr(logistic, "_MANY_LATENTS", 0)
    np.testing.assert_allclose(logistic.cross_validated_logits(train, members, test), narrow)
