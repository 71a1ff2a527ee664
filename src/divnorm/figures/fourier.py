"""Figure 2: radial Fourier power of the first layer."""

from pathlib import Path

from divnorm.figures.curves import band, summarise, whole_numbers
from divnorm.figures.sheet import Sheet
from divnorm.results.reader import Results
from divnorm.spec.families import by_family


def radial_power(results: Results, stem: Path) -> None:
    table = results.measured("radial_power")
    numbers, note = summarise(results, table, ["model", "channel", "frequency"], "power", "filters")
    families = by_family(results.traits)

    sheet = Sheet(results, "Radial Fourier power of the first layer's filters", height=0.8 + 1.5 * len(families))
    panels = sheet.panels(len(families), 3, sharex=True, sharey=True)
    for row, (family, models) in zip(panels, families.items(), strict=True):
        for axes, (channel, rows) in zip(row, numbers.groupby("channel", sort=False), strict=True):
            for model, curve in rows[rows.model.isin(models)].groupby("model", sort=False):
                band(axes, curve.frequency, curve, label=model, **sheet.styles[model])
            axes.set(title=f"{family}, {channel}", xlabel="Frequency (cycles per filter)", ylabel="Power (weight²)")
            whole_numbers(axes)
            axes.label_outer()
    panels[0, 0].set_yscale("log")  # calibrated weights are several times as large as the others
    sheet.legend()
    notes = [note, "A filter's rings add up to the sum of its squared weights."]
    if len({record.settings.calibrate for record in results.records.values()}) > 1:
        notes.append("Calibration scales the weights, so compare levels only among the models with it, or without it.")
    sheet.save(stem, numbers, notes)
