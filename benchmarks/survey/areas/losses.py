"""Each loss in the `linear` and `mlp` problems: its oracle, its subdifferential and a fit."""

from functools import partial

import numpy as np
import torch

import nsopt
from benchmarks.regression.synthetic import table
from benchmarks.survey.job import Call, Job

LOSSES = {
    "squared": ("squared", lambda r: (r**2).sum(1) / 2),
    "absolute": ("absolute", lambda r: r.abs().sum(1)),
    "euclidean": ("euclidean", lambda r: r.norm(dim=1)),
    "quantile": (nsopt.make_loss("quantile", tau=0.8), lambda r: (r.abs() / 2 - 0.3 * r).sum(1)),
    "huber": ("huber", lambda r: torch.nn.functional.huber_loss(r, 0 * r, reduction="none").sum(1)),
    "3-norm": (nsopt.make_loss("norm", q=3), lambda r: r.norm(3, dim=1)),
    "max-norm": (nsopt.make_loss("norm", q=np.inf), lambda r: r.abs().amax(1)),
}


def torch_oracle(problem: nsopt.Problem, name: str, x: torch.Tensor) -> Call:
    X, y, decay = map(torch.tensor, (problem.inputs, problem.targets, problem.decay))
    network = getattr(problem, "network", None)
    slopes = network and torch.tensor(network.slopes[0].T)

    def oracle() -> torch.Tensor:
        x.grad, signal, last = None, X, x
        if network:
            first, last = network.unpack(x)
            signal = torch.tanh(slopes * torch.addmm(first[:, 0], X, first[:, 1:].T))
        last = last.reshape(y.shape[1], -1)
        residuals = torch.addmm(last[:, 0], signal, last[:, 1:].T) - y
        value = LOSSES[name][1](residuals).mean() + decay @ x**2 / 2
        value.backward()
        return value

    return oracle


def prepare(kind: str, name: str, task: str, rows: int) -> tuple[Call, Call]:
    X, y = table(rows, 6, 3, curved=kind == "mlp")
    problem = nsopt.make_problem(kind, X / 3, y, loss=LOSSES[name][0], beta=1e-3)
    start = problem.random_point(np.random.default_rng(0))

    def train() -> None:
        x = torch.tensor(start, requires_grad=True)
        optimizer = torch.optim.LBFGS([x], max_iter=1000, line_search_fn="strong_wolfe")
        optimizer.step(torch_oracle(problem, name, x))

    if task == "solve":
        return partial(nsopt.solve, problem, x0=start), train
    gradient = torch_oracle(problem, name, torch.tensor(start, requires_grad=True))
    if task == "oracle":
        return partial(problem.oracle, start), gradient
    return lambda: problem.subdifferential(start).min_norm_element(), gradient


JOBS = [
    Job(f"{kind} {task}, {name}, rows", peer, sizes, partial(prepare, kind, name, task))
    for task, peer, sizes in (
        ("oracle", "torch's gradient", (100, 20_000)),
        ("subdifferential", "torch's gradient", (100, 20_000)),
        ("solve", "torch's LBFGS", (100, 500)),
    )
    for kind in ("linear", "mlp")
    for name in LOSSES
]
