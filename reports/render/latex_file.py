"""Tables as LaTeX, in plain ASCII that pdflatex sets with no package for fonts or encodings."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache

from pylatexenc.latexencode import unicode_to_latex

from disbench.reports.content import Table
from disbench.reports.render.latex_layout import PLAIN_TEX, floats, is_tall, layout

MAX_FLOATING_ROWS = 40  # a longer table breaks across pages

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
    """`width` is that of the paper's figures, in inches. The caption's first sentence goes above
    the table, and the others below it."""
    caption, label = table.caption, f"tab:{table.name}"
    if table.for_paper:
        table = table.for_paper
        caption = f"{caption} {table.caption}".strip()
    title, *rest = map(escape, re.split(r"(?<=\.) (?=[A-Z†])", caption, maxsplit=1))
    top = f"\\caption{{{title}}}\\label{{{label}}}"
    notes = [f"\\par\\vspace{{4pt}}\\noindent\\parbox{{\\linewidth}}{{{each}}}" for each in rest]
    small = "\\footnotesize\\setlength{\\tabcolsep}{4pt}"
    kind, parts = layout(table, width)
    if len(table.rows) > MAX_FLOATING_ROWS:
        lines = ["% Needs \\usepackage{booktabs,longtable}", _ONE_COLUMN, f"{{{small}"]
        for number, part in enumerate(parts):
            lines += ["\\addtocounter{table}{-1}"] * bool(number)  # each longtable counts itself
            lines += [f"\\begin{{longtable}}{{{_columns(part)}}}", *[f"{top} \\\\"] * (not number)]
            lines += [*_head(part), "\\endfirsthead", *_head(part), "\\endhead"]
            lines += [*_body(part), "\\end{longtable}"]
        lines += [*notes, "\\par}", "\\disbenchback"]
    else:
        lines = ["% Needs \\usepackage{booktabs}. With graphicx too, it shrinks to fit."]
        for number, pieces in enumerate(floats(parts)):
            lines += [f"\\begin{{{kind}}}", f"\\centering{small}"]
            lines += [f"\\tablename~\\ref{{{label}}}, continued." if number else top]
            for piece in pieces:
                lines += ["\\par\\vspace{5pt}\\sbox0{%", f"\\begin{{tabular}}{{{_columns(piece)}}}"]
                lines += [*_head(piece), *_body(piece), "\\end{tabular}}", _FITTED]
            lines += [*notes * (not number), f"\\end{{{kind}}}"]
    return "\n".join([*lines, ""]).encode("ascii")


def _columns(table: Table) -> str:
    return "".join("lr"[x >= table.text_columns] for x in range(len(table.header)))


def _head(table: Table) -> list[str]:
    return ["\\toprule", _row(table.header, _columns(table), (), "b"), "\\midrule"]


def _body(table: Table) -> list[str]:
    rows = [
        _row(row, _columns(table), [x for y, x in table.bold if y == number], "t")
        for number, row in enumerate(table.rows)
    ]
    spacing = " \\addlinespace[2pt]" * is_tall(table)
    return [*(row + spacing for row in rows[:-1]), *rows[-1:], "\\bottomrule"]


def escape(text: str) -> str:
    """Text that stays text. A character that TeX's fonts lack is spelt like \\u732b."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    return re.sub(r"[^A-Za-z0-9 .,-]|-(?=-)", lambda found: _character(found[0]), words)


@cache
def _character(character: str) -> str:
    if not PLAIN_TEX.match(character):
        return str(unicode_to_latex(ascii(character)[1:-1]))
    return _OVERRIDES.get(character) or str(unicode_to_latex(character))


def _row(cells: Sequence[str], columns: str, bold: Collection[int], anchor: str) -> str:
    """`anchor` says at which line cells of several lines align: t for the top, b for the bottom."""
    texts = []
    for x, (cell, side) in enumerate(zip(cells, columns, strict=True)):
        if side == "r":  # a hyphen before a number is a minus sign
            cell = re.sub(r"(?<![\w-])-(?=\d)", "−", cell)
        text = "\\\\".join(map(escape, cell.split("\n")))
        if "\n" in cell:
            text = f"\\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\\end{{tabular}}"
        texts.append(f"\\textbf{{{text}}}" if x in bold else text)
    # booktabs' rules would take an opening bracket for an argument too.
    return re.sub(r"^\(", "{(}", " & ".join(texts)) + " \\\\"
