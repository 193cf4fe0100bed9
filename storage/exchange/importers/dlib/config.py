"""disentanglement_lib's gin configurations, read as runs and evaluation settings."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from disbench.storage.errors import StorageError
from disbench.storage.exchange.importers.findings import (
    LATENT_DIM,
    Findings,
    ImportedRun,
    Setting,
    as_setting,
)
from disbench.storage.text import storable

Config = dict[str, Setting]

_DATASETS = {"dsprites_full": "dsprites", "3dshapes": "shapes3d"}
# Our method → its gin configurable, and the parameter that is its strength.
_METHODS = {
    "beta_vae": ("vae", "beta"),
    "factor_vae": ("factor_vae", "gamma"),
    "dip_vae_i": ("dip_vae", "lambda_od"),
    "dip_vae_ii": ("dip_vae", "lambda_od"),
    "beta_tc_vae": ("beta_tc_vae", "beta"),
    "annealed_vae": ("annealed_vae", "c_max"),
}
_STRENGTHS = dict(_METHODS.values())
# The semi-supervised and the weakly supervised trainers' models, and their strengths.
_WITH_LABELS = {
    "s2_vae": "beta",
    "s2_factor_vae": "gamma",
    "s2_dip_vae": "lambda_od",
    "s2_beta_tc_vae": "beta",
    "s2_mine_vae": "beta",
    "supervised": None,
}
_WITH_PAIRS = re.compile(r"(group_vae|mlvae)(_labels|_argmax)?")
_SEEDS = ("model.random_seed", "model.model_seed")
_NAMES = ("dataset.name", "model.name")
# Where a run was kept or how it was numbered says nothing of how it was trained.
_INCIDENTAL = re.compile(
    r"[._](dir|directory|folder|path|uuid|model_num|overwrite)$|^export_as_tf_hub\."
)
_MODULE = re.compile(r"^(\w+\.)+(?=\w+\.\w+$)")  # gin may qualify a name: methods.vae.beta


def read_config(section: Mapping[str, Any]) -> Config:
    """Without the keys that are None, null, empty or incidental."""
    config: Config = {}
    for key, given in section.items():
        is_name = key.endswith(_NAMES)
        value = _literal(given, is_name) if isinstance(given, str) else as_setting(given)
        if value in ("", "None", "null", "NaN") or (short := _short_key(key)) is None:
            continue
        config[key if short in config or short in section else short] = value
    return config


@functools.lru_cache(maxsize=10_000)
def _short_key(key: str) -> str | None:
    return None if _INCIDENTAL.search(key) else _MODULE.sub("", key)


@functools.lru_cache(maxsize=10_000)
def _literal(text: str, is_name: bool) -> Setting:
    """Files hold Python's repr, such as "'mean'", or u'mean' from Python 2."""
    quoted = re.fullmatch(r"""\s*[ub]?(['"])(.*)\1\s*""", text)
    text = quoted[2] if quoted else text
    return storable(text).strip() if is_name else as_setting(text)


def configurable(reference: Setting | None) -> str:
    """ "@scope/module.vae()" → "vae"."""
    return re.split(r"[@/.]", str(reference or "").removesuffix("()"))[-1]


def read_run(train: Config, evaluation: Config, place: str, findings: Findings) -> ImportedRun:
    settings = dict(train)
    dataset = settings.pop("dataset.name", None) or evaluation.get("dataset.name")
    if dataset is None:
        raise StorageError(f"{place} names no dataset. Add the key train_config.dataset.name.")
    method, owner = _method(settings)
    if not method:
        method = "unknown"
        findings.note("Results without train_config.model.name or .model have the method unknown.")
    settings.pop("model.name", None)
    settings.pop("model.model", None)
    if owner and owner != _METHODS.get(method, (method,))[0] and owner != "s2_dip_vae":
        settings["method.configurable"] = owner

    if owner in _WITH_LABELS:
        findings.supervision[method] = "labels"
    if weak := _WITH_PAIRS.fullmatch(owner):
        findings.supervision[method] = "pairs"

    # gin may file a subclass's parameters under its base class.
    prefix = f"{weak[1] if weak and f'{owner}.beta' not in train else owner}."
    own = (
        {key.removeprefix(prefix): settings.pop(key) for key in train if key.startswith(prefix)}
        if owner not in ("model", "dataset")
        else {}
    )
    strength = None
    if name := _strength_name(owner, own):
        if isinstance(value := own.pop(name), str):
            raise StorageError(f"{place}: {prefix}{name} is {value!r:.60}, but should be a number.")
        strength = float(value)
        findings.strength_names.setdefault(method, name)
    else:
        findings.note(f"Runs of {method} have no strength: no single parameter is known to be it.")
    settings |= {f"method.{key}": value for key, value in own.items()}

    if "encoder.num_latent" in settings:
        settings[LATENT_DIM] = settings.pop("encoder.num_latent")
    if not (seed_key := next((key for key in _SEEDS if key in settings), "")):
        findings.note("Results without train_config.model.random_seed have the seed 0.")
    seed: Any = settings.pop(seed_key, 0)
    dataset = _DATASETS.get(str(dataset), str(dataset))
    return ImportedRun(dataset, method, strength, seed, tuple(sorted(settings.items())))


def _method(train: Config) -> tuple[str, str]:
    """The method, and the configurable that holds its parameters."""
    name, owner = str(train.get("model.name", "")), configurable(train.get("model.model"))
    if name and name not in (*_METHODS, *_STRENGTHS, "s2_dip_vae"):
        return name, owner or name
    # The name is only a label, and may be left over from another configuration.
    if name in _METHODS and (
        not owner or (owner not in _STRENGTHS and ".".join(_METHODS[name]) in train)
    ):
        owner = _METHODS[name][0]
    owner = owner or name
    if owner in ("dip_vae", "s2_dip_vae"):
        named = "ii" if name == "dip_vae_ii" else "i"
        return f"{owner}_{train.get(f'{owner}.dip_type', named)}", owner
    return "beta_vae" if owner == "vae" else owner, owner


def _strength_name(owner: str, own: Config) -> str | None:
    numeric = [key for key, value in own.items() if type(value) in (int, float)]
    name = (_STRENGTHS | _WITH_LABELS).get(owner, numeric[0] if len(numeric) == 1 else None)
    return name if name in own else None
