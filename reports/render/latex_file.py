"""Tables as LaTeX, in plain ASCII that pdflatex sets with no package for fonts or encodings."""

import re
import unicodedata
from collections.abc import Sequence

from pylatexenc.latexencode import unicode_to_latex

from disbench.reports.content import Table

MAX_FLOATING_ROWS = 40  # a longer table breaks across pages
MAX_PROSE_SHARE = 0.55  # of the line's width, for all columns of prose together

# pylatexenc knows more characters than these, but its commands for them need further packages.
_PLAIN_TEX = re.compile(
    r"(?![ÐÞðþĄąĐđĘęĮįŉŊŋŲų])[ -~À-žΑ-ΡΣ-Ωα-ω⁰¹²³⁴-⁹₀-₉±·°µ§€≤≥≠≈→←↑↓∞√∈‖†–—−…‘’“”]"
)
# `\\` would take [ and * as its own, and TeX sets - ` | " wrongly. ± and − are as people type them.
_OVERRIDES = {
    "[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}",
    "±": r"$\pm$", "−": "$-$",
    "`": "{}`", "|": r"\textbar{}", '"': r"\texttt{\char34}",
}  # fmt: skip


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
    if not _PLAIN_TEX.match(character):
        return str(unicode_to_latex(ascii(character)[1:-1]))
    return _OVERRIDES.get(character) or str(unicode_to_latex(character))


def _row(cells: Sequence[str], text_columns: int) -> str:
    signed = [  # a hyphen before a number is a minus sign
        cell if i < text_columns else re.sub(r"(?<![\w-])-(?=\d)", "−", cell)
        for i, cell in enumerate(cells)
    ]
    # booktabs' rules would take an opening bracket for an argument too.
    return re.sub(r"^\(", "{(}", " & ".join(map(escape, signed))) + " \\\\"
