"""Tables as LaTeX, in plain ASCII that pdflatex sets with no package for fonts or encodings."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache

from pylatexenc.latexencode import unicode_to_latex

from disbench.reports.content import Table

MAX_FLOATING_ROWS = 40  # a longer table breaks across pages
MAX_COLUMN_INCHES = 4.5  # a wider paper's tables span both columns
_CHARACTER_INCHES, _GAP_INCHES = 0.055, 0.11  # at \footnotesize
MAX_PROSE_SHARE = 0.55  # of the line's width, for all columns of prose together

# pylatexenc knows more characters than these, but its commands for them need further packages.
_PLAIN_TEX = re.compile(
    r"(?![ÐÞðþĄąĐđĘęĮįŉŊŋŲų])[ -~À-žΑ-ΡΣ-Ωα-ω⁰¹²³⁴-⁹₀-₉±·°µ§€≤≥≠≈→←↑↓∞√∈‖†‡–—−…‘’“”]"
)
# `\\` would take [ and * as its own, and TeX sets - ` | " wrongly. ± and − are as people type them.
_OVERRIDES = {
    "[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}",
    "±": r"$\pm$", "−": "$-$",
    "`": "{}`", "|": r"\textbar{}", '"': r"\texttt{\char34}",
}  # fmt: skip


# Only with graphicx, so that the packages of a paper that already includes a table suffice.
_FITTED = (
    r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    r"\usebox0"
)
# longtable refuses a page of two columns.
_ONE_COLUMN = (
    r"\csname if@twocolumn\endcsname\onecolumn\def\disbenchback{\twocolumn}"
    r"\else\def\disbenchback{}\fi"
)


def render_latex(table: Table, width: float | None = None) -> bytes:
    """`width` is that of the paper's figures, in inches."""
    share = f"{MAX_PROSE_SHARE / max(1, len(table.prose_columns)):.2f}"
    prose = table.prose_columns
    columns = "".join(
        f"p{{{share}\\linewidth}}" if i in prose else "lr"[i >= table.text_columns]
        for i in range(len(table.header))
    )
    caption = f"\\caption{{{escape(table.caption)}}}\\label{{tab:{table.name}}}"
    head = ["\\toprule", _row(table.header, len(table.header), ()), "\\midrule"]
    body = [
        _row(row, table.text_columns, [x for y, x in table.bold if y == number])
        for number, row in enumerate(table.rows)
    ]
    body.append("\\bottomrule")
    small = "\\footnotesize\\setlength{\\tabcolsep}{4pt}"
    if len(table.rows) <= MAX_FLOATING_ROWS:
        kind = "table*" if width and _spans_the_page(table, width) else "table"
        lines = ["% Needs \\usepackage{booktabs}. With graphicx too, it shrinks to fit."]
        lines += [f"\\begin{{{kind}}}", f"\\centering{small}", caption, "\\sbox0{%"]
        lines += [f"\\begin{{tabular}}{{{columns}}}", *head, *body, "\\end{tabular}}"]
        lines += [_FITTED, f"\\end{{{kind}}}"]
    else:
        lines = ["% Needs \\usepackage{booktabs,longtable}", _ONE_COLUMN, f"{{{small}"]
        lines += [f"\\begin{{longtable}}{{{columns}}}", f"{caption} \\\\", *head, "\\endfirsthead"]
        lines += [*head, "\\endhead", *body, "\\end{longtable}}", "\\disbenchback"]
    return "\n".join([*lines, ""]).encode("ascii")


def _spans_the_page(table: Table, width: float) -> bool:
    """Also one that would have to shrink by more than a fifth to fit a column."""
    columns = zip(table.header, *table.rows, strict=True)
    inches = sum(_GAP_INCHES + _CHARACTER_INCHES * max(map(len, column)) for column in columns)
    return width > MAX_COLUMN_INCHES or 0.8 * inches > width


def escape(text: str) -> str:
    """Text that stays text. A character that TeX's fonts lack is spelt like \\u732b."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    return re.sub(r"[^A-Za-z0-9 .,-]|-(?=-)", lambda found: _character(found[0]), words)


@cache
def _character(character: str) -> str:
    if not _PLAIN_TEX.match(character):
        return str(unicode_to_latex(ascii(character)[1:-1]))
    return _OVERRIDES.get(character) or str(unicode_to_latex(character))


def _row(cells: Sequence[str], text_columns: int, bold: Collection[int]) -> str:
    signed = [  # a hyphen before a number is a minus sign
        cell if i < text_columns else re.sub(r"(?<![\w-])-(?=\d)", "−", cell)
        for i, cell in enumerate(cells)
    ]
    texts = [f"\\textbf{{{escape(c)}}}" if i in bold else escape(c) for i, c in enumerate(signed)]
    # booktabs' rules would take an opening bracket for an argument too.
    return re.sub(r"^\(", "{(}", " & ".join(texts)) + " \\\\"
