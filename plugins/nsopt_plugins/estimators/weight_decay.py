"""Ways to choose the weight decay β with no knowledge of the true function.

All walk down one grid of `β = strength / rows`, since the best β falls as the data grow.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.estimators.samples import Samples
from nsopt_plugins.estimators.training import Trainer

_STRENGTHS = 10 ** np.arange(2.5, -5.1, -0.5)
_SURELY_TRIED = 7  # a network stays flat or linear at first, which must not end the walk
_PATIENCE = 2
_TIE = 0.005
_RUGGED = 0.5  # below this strength a network has many minima
_FOLDS = 5
_SCATTER = 0.1


@dataclass
class Choice:
    """A weight decay, some rough fits with it, and the score of every β that was tried."""

    beta: float
    points: list[Array]
    scores: dict[float, float] = field(default_factory=dict)


def cross_validate(
    trainer: Trainer, samples: Samples, starts: int, earlier: Choice | None
) -> Choice:
    """The least loss on held-out folds. Each fold follows its own fit down the grid.

    Starts beyond one per fold challenge that fit afresh at every small β.
    """
    folds = [samples.numbers % _FOLDS == fold for fold in np.unique(samples.numbers % _FOLDS)]
    if len(folds) < 2:
        return fix(trainer, samples, starts, 1 / len(samples))
    parts = [samples[~held] for held in folds]
    betas = _STRENGTHS / len(samples)
    if earlier is None:
        points = [trainer.starts(part, betas[0], 1)[0] for part in parts]
        surely = _SURELY_TRIED
    else:
        betas, points, surely = betas[betas < 5 * earlier.beta], earlier.points, 0
    scores, fits = {}, {}
    for beta in betas:
        runs = trainer.rough(list(zip(parts, cycle(points))), beta, cold=False)
        for _ in range(starts // _FOLDS - 1 if beta * len(samples) < _RUGGED else 0):
            jobs = [(part, trainer.starts(part, beta, 1)[0]) for part in parts]
            rivals = zip(runs, trainer.rough(jobs, beta, cold=True), strict=True)
            runs = [min(pair, key=lambda run: run.fun) for pair in rivals]
        points = fits[beta] = [run.x for run in runs]
        losses = map(partial(_total_loss, trainer), (samples[held] for held in folds), points)
        scores[beta] = sum(losses) / samples.weights.sum()
        if _has_passed_best(scores, surely):
            break
    return Choice(_best_beta(scores), fits[_best_beta(scores)], scores)


def split_in_two(trainer: Trainer, samples: Samples, starts: int, earlier: Choice | None) -> Choice:
    """The paper's section 4.2: train on one half, and keep the least loss on the other."""
    held = np.arange(len(samples)) % 2 == 1
    if not held.any():
        return fix(trainer, samples, starts, 1.0)
    scores, fits = {}, {}
    for beta in _STRENGTHS / len(samples):
        fits[beta] = fix(trainer, samples[~held], starts, beta).points
        losses = [_total_loss(trainer, samples[held], x) for x in fits[beta]]
        scores[beta] = min(losses) / samples.weights[held].sum()
        if _has_passed_best(scores, _SURELY_TRIED):
            break
    return Choice(_best_beta(scores), fits[_best_beta(scores)], scores)


def watch_penalty(
    trainer: Trainer, samples: Samples, starts: int, earlier: Choice | None
) -> Choice:
    """The paper's section 4.1: the penalty term (4.4) oscillates once β is too small.

    The paper judges that by eye. Here the score is the term's scatter between starts, as a share
    of its mean, and the choice is the last β before that exceeds a tenth.
    """
    scores: dict[float, float] = {}
    steady = None
    for beta in _STRENGTHS / len(samples):
        choice = fix(trainer, samples, max(starts, 5), beta)
        decay = trainer.problem(samples[:1], 1.0).decay
        sizes = [decay @ x**2 for x in choice.points]
        # Weights that have decayed to nothing scatter only by rounding.
        scores[beta] = float(np.std(sizes)) / max(float(np.mean(sizes)), 0.1)
        if steady and scores[beta] > _SCATTER:
            return Choice(steady.beta, steady.points, scores)
        steady = choice
    return Choice(choice.beta, choice.points, scores)


def fix(trainer: Trainer, samples: Samples, starts: int, beta: float) -> Choice:
    """Rough fits with a given β."""
    jobs = [(samples, x) for x in trainer.starts(samples, beta, starts)]
    return Choice(beta, [fit.x for fit in trainer.rough(jobs, beta, cold=True)])


STRATEGIES: dict[str, Callable[[Trainer, Samples, int, Choice | None], Choice]] = {
    "auto": cross_validate,
    "two-stage": split_in_two,
    "diagnostic": watch_penalty,
}


def _total_loss(trainer: Trainer, samples: Samples, x: Array) -> float:
    return float(samples.weights @ trainer.loss.value(trainer.problem(samples, 0).residuals(x)))


def _best_beta(scores: dict[float, float]) -> float:
    """The largest β that scores about as well as any: a smaller one only makes the fit harder."""
    least = min(scores.values())
    return max(beta for beta, score in scores.items() if score <= least + _TIE * abs(least))


def _has_passed_best(scores: dict[float, float], surely_tried: int) -> bool:
    since_best = sum(beta < _best_beta(scores) for beta in scores)
    return len(scores) >= surely_tried and since_best >= _PATIENCE
