"""`nsopt predict`: a saved model's predictions for a table's rows."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import nsopt
from nsopt.cli import terminal
from nsopt.cli.options import File, Reading, reads_table


@reads_table
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that nsopt fit saved.")],
    file: File,
    reading: Reading,
    keep: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns to copy into the output.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="The model's inputs, in order, if they have other names here."),
    ] = None,
    semicolons: Annotated[
        bool, Option("--semicolons", help="Write semicolons and decimal commas.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of CSV.")] = False,
) -> None:
    """Print a model's predictions for a table, as CSV.

    Columns are matched by name. A row that --skip-missing leaves out gets empty cells.
    """
    import numpy as np
    import polars as pl

    from nsopt.cli.tables import read_table, write_csv

    estimator = nsopt.load_model(model)
    table = read_table(file, reading)
    if columns:
        features = table.header.find_all(columns)
    elif hasattr(estimator, "feature_names_in_"):
        features = table.header.find_all(list(estimator.feature_names_in_))
    else:
        features = table.header.names
    if len(features) != estimator.n_features_in_:
        raise ValueError(
            f"The model takes {estimator.n_features_in_} inputs, not the {len(features)} columns "
            f"{terminal.listing(features)}. List them in order with --columns."
        )
    kept = table.header.find_all(keep or [])
    data = table.numbers(features, can_ignore=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # matched above
        found = estimator.predict(data.values).reshape(len(data.rows), -1)

    rows = np.union1d(data.rows, data.skipped)
    predictions = np.full((len(rows), found.shape[1]), np.nan)
    predictions[np.searchsorted(rows, data.rows)] = found
    names = estimator.target_names_ or [f"y{number + 1}" for number in range(found.shape[1])]
    output = {name: table.text(name)[: len(rows)] for name in kept}
    for name, column in zip(names, predictions.T, strict=True):
        while name in output:
            name = f"predicted {name}"
        output[name] = pl.Series(column, nan_to_null=True)
    if as_json:
        terminal.print_json({name: column.to_list() for name, column in output.items()})
    else:
        if table.separator == ";" and not semicolons:
            terminal.note("Wrote commas and decimal points. For decimal commas, pass --semicolons.")
        write_csv(output, sys.stdout.buffer, semicolons)
