"""What the manifold figures say about their samples."""

import pandas as pd

from divnorm.results.notes import counted, disjoint_samples
from divnorm.results.reader import Results


def manifold_notes(results: Results, table: pd.DataFrame) -> list[str]:
    settings, classes = results.inputs.measurements["manifolds_relu"].settings, table.classes.max()
    choice = f"{classes} {settings['choice'].replace('-', ' ')} classes"
    if classes == len(next(iter(results.records.values())).data.classes):
        choice = f"All {classes} classes"
    notes = [
        f"{choice}, {counted(settings['samples'], 'sample')} of {settings['images']} training images each, "
        f"at most {settings['dimensions']:,} features, margin {settings['kappa']:g}."
    ]
    if (disjoint := disjoint_samples(results)) < settings["samples"]:
        notes.append(f"Images repeat after {counted(disjoint, 'sample')}, so errors over samples are too small.")
    if table["rank"].notna().any():
        notes.append(f"Shared directions removed from the centres: {table['rank'].min():g} to {table['rank'].max():g}.")
    for model, rows in table[table.problem.notna()].groupby("model", sort=False):
        where = ", ".join(rows.operation.unique())
        notes.append(f"{model}: {counted(len(rows), 'value')} left out, at {where} ({rows.problem.iloc[0]}).")
    return notes
