"""A table of text as Markdown and as LaTeX."""

import re
from pathlib import Path

from divnorm.files import write_text

BREAK = r"\\"
_GREEK = {
    "αβγδεζηθικλμ": "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu",
    "νξπρστυφχψω": "nu xi pi rho sigma tau upsilon varphi chi psi omega",
    "ΓΔΘΛΞΠΣΥΦΨΩ": "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
}
_LATEX = {
    # pdfLaTeX stops at a Greek letter in text.
    **{
        letter: f"$\\{name}$"
        for letters, names in _GREEK.items()
        for letter, name in zip(letters, names.split(), strict=True)
    },
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
}


def write_table(stem: Path, title: str, rows: list[list[str]], notes: list[str]) -> None:
    """The first row is the header."""
    write_text(stem.with_suffix(".md"), _markdown(title, rows, notes))
    write_text(stem.with_suffix(".tex"), _latex(stem.name, title, rows, notes))


def read_table(stem: Path) -> tuple[list[list[str]], list[str]]:
    """The rows and the notes that `write_table` was given."""

    def unescape(text: str) -> str:
        return re.sub(r"\\(.)", r"\1", text.strip())

    _, table, notes = stem.with_suffix(".md").read_text(encoding="utf-8").split("\n\n", 2)
    header, _, *body = table.splitlines()
    rows = [[unescape(cell) for cell in line[2:-2].split(" | ")] for line in (header, *body)]
    return rows, [unescape(note) for note in notes.splitlines()]


def _markdown(title: str, rows: list[list[str]], notes: list[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_|<>\[\]])", r"\\\1", text)

    cells = [[escape(cell) for cell in row] for row in rows]
    first, *others = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    lines = [f"| {' | '.join([name.ljust(first), *map(str.rjust, rest, others)])} |" for name, *rest in cells]
    return "\n".join([f"**{escape(title)}**", "", *lines, "", *map(escape, notes), ""])


def _latex(label: str, title: str, rows: list[list[str]], notes: list[str]) -> str:
    def escape(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    # Headers on two lines, thin spaces round ± and gaps that stretch fit the table to a page at its font's own size.
    stacked = [rf"\shortstack[r]{{{escape(cell).replace(' ', BREAK)}}}" for cell in rows[0][1:]]
    header = " & ".join([escape(rows[0][0]), *stacked]) + f" {BREAK}"
    body = [" & ".join(map(escape, row)).replace(r" $\pm$ ", r"\,$\pm$\,") + f" {BREAK}" for row in rows[1:]]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}\centering\footnotesize\setlength{\tabcolsep}{2pt}",
            rf"\caption{{{escape(' '.join([title, *notes]))}}}",
            rf"\label{{tab:{label}}}",
            rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}l{'r' * (len(rows[0]) - 1)}@{{}}}}",
            *[r"\toprule", header, r"\midrule", *body, r"\bottomrule"],
            r"\end{tabular*}",
            r"\end{table}",
            "",
        ]
    )
