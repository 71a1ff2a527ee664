"""Figure 31: circular variance of the first layer's filters, and whether divisive normalization changes it."""

import textwrap
from dataclasses import replace
from pathlib import Path

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from divnorm.analysis.statistics import compare_samples
from divnorm.figures.curves import slanted_height, slanted_names
from divnorm.figures.sheet import Sheet
from divnorm.results.reader import Results
from divnorm.spec.families import Traits


def violins(results: Results, stem: Path) -> None:
    table = results.measured("circular_variance")
    samples = dict(iter(table.dropna().groupby("model", sort=False).circular_variance))
    tests = _tests(results, samples)
    pairs = tests[["model", "second_model"]].to_numpy().tolist()
    pairs += [[model] for model in samples if not any(model in pair for pair in pairs)]
    places = [(2.6 * number + side, model) for number, pair in enumerate(pairs) for side, model in enumerate(pair)]

    sheet = Sheet(results, "Orientation selectivity of the first layer's filters", height=4.2)
    cells = _cells(tests, is_narrow=sheet.is_narrow)
    lines = sum(1 + max(cell.count("\n") for cell in row) for row in cells)
    sheet.figure.set_figheight(3.1 + slanted_height(samples) + 0.15 * lines)
    top, bottom = sheet.panels(2, 1, height_ratios=[2.6, 0.15 * lines + 0.2])[:, 0]
    placed = pd.concat([pd.DataFrame({"x": x, "model": model, "value": samples[model]}) for x, model in places])
    sns.violinplot(
        placed.reset_index(drop=True),
        x="x",
        y="value",
        hue="model",
        palette={model: sheet.styles[model]["color"] for model in samples},
        alpha=0.55,
        cut=0,
        linewidth=0.5,
        native_scale=True,
        legend=False,
        inner_kws={"box_width": 3, "whis_width": 0, "color": "black"},
        ax=top,
    )
    slanted_names(top, dict(places))
    top.set(xlabel="", ylabel="Circular variance (0 is most selective)")
    _table(bottom, cells, is_narrow=sheet.is_narrow)

    notes = [
        "One value for each filter and colour channel, pooled over seeds.",
        "Bars span the quartiles; their white marks are medians.",
        "The Kolmogorov-Smirnov (KS) and Mann-Whitney (MW) tests are two-sided, and treat these values as independent.",
    ]
    if empty := table.empty_bins.max():
        notes.append(f"The filters are so small that {empty} of the 12 orientation bins are empty.")
    if uniform := table.circular_variance.isna().sum():
        notes.append(f"{uniform} uniform filters have no orientation and are left out.")
    values = table.dropna().rename(columns={"circular_variance": "value"})
    values = values.assign(statistic="circular_variance")[["statistic", "model", "seed", "filter", "channel", "value"]]
    statistics = tests.melt(["model", "second_model"], var_name="statistic")
    sheet.save(stem, pd.concat([values, statistics]).convert_dtypes(), notes)


def _tests(results: Results, samples: dict[str, pd.Series]) -> pd.DataFrame:
    """For each model, against the same with a divisive step added."""
    rows = [
        {
            "model": plain,
            "second_model": combined,
            **compare_samples(samples[plain], samples[combined])._asdict(),
        }
        for plain in samples
        for combined in samples
        if results.traits[combined] != results.traits[plain] == _without_divisive(results.traits[combined])
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["model", "second_model"])


def _without_divisive(traits: Traits) -> Traits:
    return replace(traits, norms=tuple(norm for norm in traits.norms if norm != "divisive"))


def _cells(tests: pd.DataFrame, *, is_narrow: bool) -> list[list[str]]:
    """The header and the rows. On a narrow sheet, each pair takes two lines."""
    rows = [
        [
            f"{row.model} → {row.second_model}",
            f"{row.first_median:.3f} → {row.second_median:.3f}",
            f"{row.first_skew:.2f} → {row.second_skew:.2f}",
            f"{row.ks_p:.2g}",
            f"{row.mann_whitney_p:.2g}",
        ]
        for row in tests.itertuples()
    ]
    widths = (22, 7, 7, 8, 8) if is_narrow else (36, 20, 20, 20, 20)
    header = ["Without → with divisive", "Median", "Skew", "KS p", "MW p"]
    return [[textwrap.fill(cell, width) for cell, width in zip(row, widths, strict=True)] for row in [header, *rows]]


def _table(axes: Axes, cells: list[list[str]], *, is_narrow: bool) -> None:
    axes.set_axis_off()
    if cells[1:]:
        widths = [0.38, 0.16, 0.16, 0.15, 0.15] if is_narrow else [0.34, 0.19, 0.19, 0.11, 0.17]
        table = axes.table(cells, colWidths=widths, cellLoc="center", edges="horizontal", bbox=Bbox.unit())
        table.auto_set_font_size(False)
        table.set_fontsize(6 if is_narrow else 7)
        for cell in table.get_celld().values():
            cell.set(linewidth=0.4, edgecolor="0.6")
