"""For figures that show a measurement before and during training too, where the study kept those epochs."""

import pandas as pd

from divnorm.results.reader import Results

TRAINED = "trained"


def by_stage(results: Results, measurement: str) -> pd.DataFrame:
    """Its rows with their `stage`: the trained networks first, and then any kept epochs."""
    table = results.by_epoch(measurement)
    last = table.run.map({run: record.epochs_completed for run, record in results.records.items()})
    kept = table[table.epoch != last].sort_values("epoch", kind="stable")
    names = [f"epoch {epoch}" if epoch else "untrained" for epoch in kept.epoch]
    return pd.concat([table[table.epoch == last].assign(stage=TRAINED), kept.assign(stage=names)], ignore_index=True)


def about_stages(table: pd.DataFrame) -> list[str]:
    runs = table.groupby("stage", sort=False).run.nunique()
    notes = [
        f"Runs behind the panels marked {stage}: only {count}." for stage, count in runs.items() if count < runs.max()
    ]
    if "untrained" in runs:
        notes.append("Untrained, any batch norm has the statistics of a sample of training images.")
    return ["Means over the runs that learned; bands are standard errors, where there are several.", *notes]


def images_shown(results: Results, measurement: str) -> int:
    wanted: int = results.inputs.measurements[measurement].settings["images"]
    return min(wanted, results.records[results.learned[0].id].data.validation_images)
