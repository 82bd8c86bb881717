"""NIST's 27 nonlinear regression problems through `minimize_residuals`.

Each is fitted from both of its starts, with and without bounds that keep each parameter to the
sign of its certified value, and with and without `jac`. A miss that claims success is handed to
scipy's `least_squares`, which finds a lower point unless it is a local minimum.

    python -m benchmarks.reliability.nist --data FOLDER
"""

import argparse
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import arctan, cos, exp, pi, sin
from scipy.optimize import Bounds, least_squares

import nsopt
from nsopt.validation import Array

Model = Callable[[Array, Array], Array]


def saturation(b: Array, x: Array) -> Array:
    return b[0] * (1 - exp(-b[1] * x))


def damped(b: Array, x: Array) -> Array:
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def cycles(b: Array, x: Array) -> Array:
    terms = (12, b[1], b[2]), b[3:6], b[6:9]
    return b[0] + sum(c * cos(2 * pi * x / p) + s * sin(2 * pi * x / p) for p, c, s in terms)


def peaks(b: Array, x: Array) -> Array:
    bumps = (
        height * exp(-(((x - place) / width) ** 2)) for height, place, width in (b[2:5], b[5:])
    )
    return b[0] * exp(-b[1] * x) + sum(bumps)


def rational(b: Array, x: Array) -> Array:
    above, below = np.split(b, [len(b) // 2 + 1])
    return np.polyval(above[::-1], x) / (1 + x * np.polyval(below[::-1], x))


def decays(b: Array, x: Array) -> Array:
    return exp(-np.outer(x, b[1::2])) @ b[::2]


MODELS: dict[str, Model] = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": damped,
    "Chwirut2": damped,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": cycles,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": peaks,
    "Gauss2": peaks,
    "Gauss3": peaks,
    "Hahn1": rational,
    "Kirby2": rational,
    "Lanczos1": decays,
    "Lanczos2": decays,
    "Lanczos3": decays,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": rational,
}


@dataclass(frozen=True)
class Curve:
    """A model, its data, its starts and the parameters that fit best."""

    name: str
    model: Model
    inputs: Array
    targets: Array
    starts: Array
    best: Array

    @np.errstate(all="ignore")
    def residuals(self, b: Array) -> Array:
        return self.model(b, self.inputs) - self.targets

    def jacobian(self, b: Array) -> Array:
        """By complex steps, which are exact to rounding."""
        return (
            np.transpose([self.residuals(row).imag for row in b + 1e-80j * np.eye(len(b))]) / 1e-80
        )

    @property
    def signs(self) -> Bounds:
        return Bounds(np.where(self.best > 0, 0, -np.inf), np.where(self.best > 0, np.inf, 0))

    def is_reached(self, b: Array) -> bool:
        """Whether the sum of squares is the best one to six digits, or to the targets' rounding."""
        ours, best = (np.linalg.norm(self.residuals(point)) for point in (b, self.best))
        return bool(ours <= best * (1 + 5e-7) + 1e-15 * np.linalg.norm(self.targets))

    @np.errstate(all="ignore")
    def is_local_minimum(self, b: Array, bounds: Bounds) -> bool:
        tight = dict.fromkeys(["ftol", "xtol", "gtol"], 1e-15)
        box = bounds.lb + 0 * b, bounds.ub + 0 * b
        peer = least_squares(self.residuals, b, self.jacobian, box, x_scale="jac", **tight)
        return bool(2 * peer.cost >= (1 - 1e-6) * np.sum(self.residuals(b) ** 2))


def read(path: Path) -> Curve:
    text = path.read_text()
    rows = np.array([line.split() for line in re.findall(r"(?m)^ +b\d+ += (.*)$", text)], float)
    targets, *inputs = np.loadtxt(text.splitlines()[60:]).T
    targets = np.log(targets) if "log[y]" in text else targets
    model = MODELS[path.stem]
    return Curve(path.stem, model, np.squeeze(inputs), targets, rows[:, :2].T, rows[:, 2])


def report(curves: list[Curve]) -> None:
    """Print a line for each way of fitting, and under it the fits that were not clean successes."""
    for is_bounded, has_jacobian in itertools.product([False, True], repeat=2):
        reached = claimed = false = calls = 0
        remarks = []
        fits = [(curve, *each) for curve in curves for each in enumerate(curve.starts, 1)]
        for curve, number, start in fits:
            bounds = curve.signs if is_bounded else Bounds()
            jac = curve.jacobian if has_jacobian else None
            result = nsopt.minimize_residuals(
                curve.residuals, start, jac, loss="squared", bounds=bounds
            )
            is_reached = curve.is_reached(result.x)
            is_doubtful = result.success and not is_reached
            is_false = is_doubtful and not curve.is_local_minimum(result.x, bounds)
            reached, claimed = reached + is_reached, claimed + (is_reached and result.success)
            false, calls = false + is_false, calls + result.nfev
            if not (is_reached and result.success):
                outcome = "reached" if is_reached else "FALSE" if is_false else "missed"
                remarks.append(f"  {curve.name}, start {number}: {outcome}, {result.status.name}")
        print(
            f"bounds={is_bounded}, jac={has_jacobian}: {reached} of {len(fits)} reached, "
            f"{claimed} of them claimed, {false} false successes, {calls} calls",
            *remarks,
            sep="\n",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of NIST's .dat files")
    folder = parser.parse_args().data
    report([read(folder / f"{name}.dat") for name in MODELS])


if __name__ == "__main__":
    main()
