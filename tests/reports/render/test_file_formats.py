import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from disbench.reports.content import Table
from disbench.reports.figures.plotting import render_png
from disbench.reports.render.csv_file import render_csv
from disbench.reports.render.latex_file import escape, render_latex
from disbench.storage.workspace.declarations import first_release
from support.programs import compile_paper

METHOD_LABELS = [method.label for method in first_release().methods.values()]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("β-VAE Δ", r"\ensuremath{\beta}-VAE \ensuremath{\Delta}"),
        ("a_b $5 & 10% #1", r"a\_b \$5 \& 10\% \#1"),
        ("\\input{x}^5c", r"{\textbackslash}input\{x\}{\textasciicircum}5c"),
        ("<b| --flag\n\nR²", r"\ensuremath{<}b\textbar{} -{}-flag R{\texttwosuperior}"),
        ("Schölkopf 猫\x00", r"Sch\"olkopf {\textbackslash}u732b{\textbackslash}x00"),
        ("ж", r"{\textbackslash}u0436"),
    ],
)
def test_text_stays_text_in_latex(text, latex):
    assert escape(text) == latex


def test_a_latex_table_has_rules_alignment_and_minus_signs():
    table = Table("Scores.", ["Name", "ELBO"], [["[a]-1", "-1.5 ± 2e-03"], ["(b)", "–"]], 1)
    assert render_latex(replace(table, name="elbo", bold=[(1, 1)])).decode().splitlines()[3:-2] == [
        r"\caption{Scores.}\label{tab:elbo}",
        r"\par\vspace{5pt}\sbox0{%",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Name & ELBO \\",
        r"\midrule",
        r"{[}a{]}-1 & $-$1.5 $\pm$ 2e-03 \\",
        r"{(}b) & \textbf{{\textendash}} \\",
        r"\bottomrule",
        r"\end{tabular}}",
    ]


def test_pdflatex_sets_any_text(tmp_path):
    characters = [
        chr(code) for code in (*range(0x180), *range(0x370, 0x430), *range(0x2010, 0x2270))
    ]
    cells = [*characters, *METHOD_LABELS, "\\input{missing}", "some words " * 20]
    tables = [
        Table("A_$%#}", ["[x]", "*"], [[cell, "-1 ± 2"] for cell in rows], 1)
        for rows in (cells, cells[-20:])
    ]
    body = b"".join(map(render_latex, tables)).decode()
    paper, _ = compile_paper(tmp_path, body, packages="booktabs,longtable")
    assert "missing" in paper.pages[-1].extract_text()


def test_csv_keeps_numbers_and_disarms_formulas():
    frame = pd.DataFrame(
        {
            "=name": ["-0.5", "-a", " =1+1", None],
            "value": np.float32([-0.1, -1e-9, -np.inf, np.nan]),
            "count": pd.array([-1, 2, 3, None], "Int64"),
        }
    )
    lines = ["'=name,value,count", "-0.5,-0.1,-1", "'-a,-1e-09,2", "' =1+1,-inf,3", ",,", ""]
    assert render_csv(frame) == "\r\n".join(lines).encode()


def test_a_palette_keeps_white_exact_and_other_colours_close():
    pixels = np.full((100, 100, 4), 255, np.uint8)
    pixels[:30, :, :3] = (0, 114, 178)
    pixels[90:, :, :3] = np.random.default_rng(0).integers(0, 150, (10, 100, 3))
    pixels[50, 50, :3] = (255, 0, 0)

    def written(lossless):
        return Image.open(io.BytesIO(render_png(Image.fromarray(pixels), 200, lossless)))

    assert written(False).mode == "P"
    error = np.abs(np.asarray(written(False).convert("RGB"), int) - pixels[..., :3])
    assert error[30:90].max() == 0
    assert 0 < error.max() < 24
    assert np.array_equal(written(True), pixels[..., :3])
