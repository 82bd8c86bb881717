"""`nsopt fit`: a robust regression of some of a table's columns on the others."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import nsopt
from nsopt.cli import terminal
from nsopt.cli.options import (
    Columns,
    File,
    Ignore,
    InitializerName,
    Json,
    LossName,
    MethodName,
    Plot,
    Reading,
    Seed,
    Starts,
    Weight,
    given,
    make,
    parse_options,
    parse_value,
    reads_table,
)
from nsopt.cli.outputs import check_output, check_plot


class Model(StrEnum):
    MLP = "mlp"
    LINEAR = "linear"


@reads_table
def fit(
    file: File,
    reading: Reading,
    target: Annotated[
        list[str], Option(metavar="COLUMN", help="The column or columns to predict.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to save.")],
    columns: Columns = None,
    ignore: Ignore = None,
    weight: Weight = None,
    model: Annotated[Model, Option(help="A small neural network, or a linear model.")] = Model.MLP,
    hidden: Annotated[
        str | None, Option(metavar="10,5|auto", help="The units in each hidden layer.")
    ] = None,
    loss: LossName = None,
    initializer: InitializerName = None,
    method: MethodName = None,
    starts: Starts = None,
    seed: Seed = 0,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="NAME=VALUE", help="Any parameter of the estimator, as in beta=0.01."
        ),
    ] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Fit a model that outliers do not mislead, and save it."""
    import numpy as np

    from nsopt.cli.tables import read_table

    check_output(output, file)
    _check_replaceable(output)
    check_plot(plot, file, output)
    parameters = given(
        hidden_layer_sizes=None if hidden is None else parse_value(hidden),
        loss=make(nsopt.make_loss, loss),
        initializer=make(nsopt.make_initializer, initializer),
        method=make(nsopt.make_solver, method),
        starts=starts,
        random_state=seed,
        progress=terminal.shows_progress(),
    )
    estimator = _estimator(model, parameters | parse_options(",".join(settings or [])))
    table = read_table(file, reading)
    targets = table.header.find_all(target)
    weight = None if weight is None else table.header.find(weight)
    features = table.header.choose(columns, ignore, taken=[*targets, weight])
    data = table.numbers(features + targets, weight)
    inputs, outputs = np.hsplit(data.values, [len(features)])

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The fit ended before")  # reported below
        estimator.fit(inputs, outputs if len(targets) > 1 else outputs[:, 0], data.weights)
    estimator.feature_names_in_, estimator.target_names_ = np.array(features, object), targets
    estimator.set_params(progress=False)
    if not estimator.converged_ and output.exists():
        output = _unused_name(output)
    estimator.save(output)

    residuals = estimator.residuals_.reshape(outputs.shape)
    report = {
        "model": model.value,
        "output": str(output),
        "converged": bool(estimator.converged_),
        "rows": len(data.rows),
        "features": features,
        "targets": targets,
        "median_absolute_error": dict(
            zip(targets, np.median(np.abs(residuals), axis=0).tolist(), strict=True)
        ),
        "outlier_rows": data.rows[estimator.outliers_].tolist(),
        "skipped_rows": data.skipped,
        "loss": _loss_name(estimator.loss_),
        "scale": dict(zip(targets, np.ravel(estimator.scale_).tolist(), strict=True)),
        "beta": estimator.beta_,
    }
    terminal.print_report(report | _coefficients(estimator), as_json)
    if plot:
        from nsopt.cli import figures

        figures.save_fit(plot, features, targets, data, residuals, estimator.outliers_)
    if not estimator.converged_:
        terminal.exit_unconverged(
            f"the model was saved as {output}, but is not a certified minimum. "
            "Try --set max_iter=10000, or a larger --set beta."
        )


def _estimator(model: Model, parameters: dict[str, Any]) -> Any:
    from nsopt.validation import unknown_name

    estimator = nsopt.RobustMLPRegressor() if model is Model.MLP else nsopt.RobustLinearRegressor()
    for name in {key.partition("__")[0] for key in parameters} - estimator.get_params().keys():
        raise ValueError(
            unknown_name(f"parameter of --model {model}:", name, estimator.get_params())
        )
    return estimator.set_params(**parameters)


def _check_replaceable(output: Path) -> None:
    """Any other file may be the user's data, even the input if that comes through a pipe."""
    if output.is_file() and output.stat().st_size:
        from nsopt_plugins.estimators.loading import is_model

        if not is_model(output):
            raise ValueError(
                f"{output} exists and is not an nsopt model. Choose another name, or delete it."
            )


def _unused_name(output: Path) -> Path:
    """A failed fit replaces no earlier model."""
    while output.exists():
        output = output.with_stem(f"{output.stem}.unconverged")
    return output


def _loss_name(loss: Any) -> str:
    """The loss as --loss takes it."""
    from nsopt_plugins.estimators.storage import encode

    found = encode(loss)
    if isinstance(found, str):
        return found
    options = ",".join(f"{name}={getattr(loss, name)}" for name in found["options"])
    return f"{found['name']}:{options}".removesuffix(":")


def _coefficients(estimator: Any) -> dict[str, Any]:
    """What describes the fitted model: its equation if it is linear, and otherwise its size."""
    if not hasattr(estimator, "coef_"):
        return {"hidden": list(estimator.hidden_layer_sizes_)}
    targets, features = estimator.target_names_, estimator.feature_names_in_
    rows = estimator.coef_.reshape(len(targets), -1).tolist()
    slopes = {
        name: dict(zip(features, row, strict=True)) for name, row in zip(targets, rows, strict=True)
    }
    intercepts = dict(zip(targets, estimator.intercept_.reshape(-1).tolist(), strict=True))
    return {"intercept": intercepts, "coefficients": slopes}
