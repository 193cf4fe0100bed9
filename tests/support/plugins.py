"""The examples of docs/guides/plugins.md, and edits of them."""

import re

from support import ROOT

PAGE = (ROOT / "docs/guides/plugins.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", PAGE, re.DOTALL))
(STUDY,) = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)

# What a tiny study needs in order to use each example.
USES = {
    "warm_up": {"methods": {"warm_up_vae": {"beta": [1, 4]}}},
    "logistic": {"priors": ["logistic"]},
    "tanh_mlp": {"model": {"architecture": "tanh_mlp", "latent_dim": 2}},
    "bars": {"datasets": ["bars"]},
    "correlation": {"metrics": {"correlation": {"num_train": 100}}},
}


def write_example(folder, name, edits=None):
    """`edits` maps a text of the example to its replacement."""
    source = EXAMPLES[name]
    for old, new in (edits or {}).items():
        assert old in source, old
        source = source.replace(old, new)
    path = folder / f"{name}.py"
    path.write_text(source, encoding="utf-8")
    return path


def using(path):
    return {"plugins": [str(path)], **USES[path.stem]}


def place_of(path, text):
    """How a message names the first line that holds `text`."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return f"{path}, line {next(n for n, line in enumerate(lines, 1) if text in line)}:"
