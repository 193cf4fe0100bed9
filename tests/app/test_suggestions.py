import pytest

from disbench.suggestions import closest

CHOICES = ["beta_vae", "rtc_vae", "infogan", "mig", "sap", "shapes3d", "cars3d", "steps", "Pilot"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Beta-VAE", "beta_vae"),
        ("mgi", "mig"),
        ("3dshapes", "shapes3d"),
        ("step", "steps"),
        ("pilto", "Pilot"),
        *((other, None) for other in ("joint_vae", "info_vae", "cifar10", "epochs", "map", "")),
    ],
)
def test_a_suggestion_is_offered_only_when_it_is_close(typed, meant):
    assert closest(typed, CHOICES) == meant
