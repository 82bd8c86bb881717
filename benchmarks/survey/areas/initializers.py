"""Each initializer, as the rows, columns and outputs grow."""

from functools import partial

import numpy as np
import torch
from sklearn.linear_model import orthogonal_mp

import nsopt
from benchmarks.regression.synthetic import table
from benchmarks.survey.job import Call, Job
from nsopt_plugins.initializers.lattice.search import ROUNDS, Options

UNITS = 16


def start(name: str, X: np.ndarray, y: np.ndarray, loss: str = "squared") -> Call:
    problem = nsopt.make_problem("mlp", X, y, hidden=UNITS, loss=loss)
    return partial(nsopt.make_initializer(name).initialize, problem, np.random.default_rng(0))


def random(columns: int) -> tuple[Call, Call]:
    def layers() -> list:
        return [torch.nn.Linear(*shape).double() for shape in ((columns, UNITS), (UNITS, 1))]

    return start("random", *table(10, columns, 1)), layers


def lattice(loss: str, rows: int, columns: int, outputs: int) -> tuple[Call, Call | None]:
    X, y = table(rows, columns, outputs, curved=True)

    def pursue() -> None:
        weights = np.random.default_rng(0).normal(size=(ROUNDS * Options.candidates, columns))
        atoms = np.tanh(weights @ X.T / np.sqrt(columns)).T
        atoms /= np.linalg.norm(atoms, axis=0)
        orthogonal_mp(atoms, y, n_nonzero_coefs=UNITS, copy_X=False)

    return start("ols-lattice", X, y, loss), pursue if rows <= 5000 else None


AXES = {
    "rows": ((200, 4000), lambda loss, size: lattice(loss, size, 8, 1)),
    "columns": ((3, 40), lambda loss, size: lattice(loss, 1000, size, 1)),
    "outputs": ((2, 5), lambda loss, size: lattice(loss, 1000, 8, size)),
}
JOBS = [
    Job("random, columns", "torch's layers", (5, 1000), random),
    *(
        Job(f"ols-lattice, {loss}, {axis}", "OMP on as many units", sizes, partial(prepare, loss))
        for loss in ("squared", "absolute")
        for axis, (sizes, prepare) in AXES.items()
    ),
]
