"""Tables as LaTeX, in plain ASCII that pdflatex sets with no package for fonts or encodings."""

import re
import unicodedata
from collections.abc import Sequence

from disbench.reports.content import Table

MAX_FLOATING_ROWS = 40  # a longer table breaks across pages
MAX_PROSE_SHARE = 0.55  # of the line's width, for all columns of prose together

_GREEK = {
    unicodedata.lookup(f"GREEK {case} LETTER {name.replace('lambda', 'lamda')}"): spelt
    for case, names in {
        "SMALL": "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi "
        "rho sigma tau upsilon phi chi psi omega",
        "CAPITAL": "gamma delta theta lambda xi pi sigma upsilon phi psi omega",
    }.items()
    for name in names.split()
    for spelt in [name if case == "SMALL" else name.capitalize()]
}
_SYMBOLS = _GREEK | {
    "±": "pm", "×": "times", "·": "cdot", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx",
    "→": "rightarrow", "←": "leftarrow", "↑": "uparrow", "↓": "downarrow", "∞": "infty",
    "√": "surd", "∈": "in", "‖": "|", "µ": "mu",
}  # fmt: skip
_COMMANDS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"$\\{name}$" for character, name in _SYMBOLS.items()},
    **{character: f"{{{character}}}" for character in "[]*"},  # or `\\` would take them as its own
    **{character: f"$^{digit}$" for digit, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{character: f"$_{digit}$" for digit, character in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}",
    "`": "{}`", "–": "{--}", "—": "{---}", "−": "$-$", "…": r"\dots{}", "‘": "{}`", "’": "'",
    "“": "{}``", "”": "''", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}",
}  # fmt: skip
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0308\u030a\u030c\u0327", "`'^~=\"rvc", strict=True)
)


def render_latex(table: Table) -> bytes:
    share = f"{MAX_PROSE_SHARE / max(1, len(table.prose_columns)):.2f}"
    columns = "".join(
        f"p{{{share}\\linewidth}}" if i in table.prose_columns else "lr"[i >= table.text_columns]
        for i in range(len(table.header))
    )
    caption = f"\\caption{{{escape(table.caption)}}}"
    head = ["\\toprule", _row(table.header, len(table.header)), "\\midrule"]
    body = [*(_row(row, table.text_columns) for row in table.rows), "\\bottomrule"]
    if len(table.rows) <= MAX_FLOATING_ROWS:
        lines = ["% Needs \\usepackage{booktabs}", "\\begin{table}", "\\centering\\footnotesize"]
        lines += [caption, f"\\begin{{tabular}}{{{columns}}}", *head, *body]
        lines += ["\\end{tabular}", "\\end{table}"]
    else:
        lines = ["% Needs \\usepackage{booktabs,longtable}", "{\\footnotesize"]
        lines += [f"\\begin{{longtable}}{{{columns}}}", f"{caption} \\\\", *head, "\\endfirsthead"]
        lines += [*head, "\\endhead", *body, "\\end{longtable}}"]
    return "\n".join([*lines, ""]).encode("ascii")


def escape(text: str) -> str:
    """Text that stays text. A character that TeX's fonts lack is spelt like \\u732b."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    return re.sub(r"[^A-Za-z0-9 .,-]|-(?=-)", lambda found: _character(found[0]), words)


def _character(character: str) -> str:
    if character == "-":
        return "-{}"  # two would join into a dash
    if character in _COMMANDS:
        return _COMMANDS[character]
    if character.isascii() and character.isprintable():
        return character
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"\\{_ACCENTS[mark]}{{{letter}}}"
    return _COMMANDS["\\"] + ascii(character)[2:-1]


def _row(cells: Sequence[str], text_columns: int) -> str:
    signed = [  # a hyphen before a number is a minus sign
        cell if i < text_columns else re.sub(r"(?<![\w-])-(?=\d)", "−", cell)
        for i, cell in enumerate(cells)
    ]
    # booktabs' rules would take an opening bracket for an argument too.
    return re.sub(r"^\(", "{(}", " & ".join(map(escape, signed))) + " \\\\"
