import numpy as np

from nsopt.result import Certificate, Status
from nsopt.solver import Evaluation, Task
from nsopt.solvers.bundle.metric import Metric
from nsopt.solvers.bundle.stepper import SERIOUS, BundleStepper
from nsopt.solvers.stopping import certify_cut
from nsopt.subproblem import FREE


class P:
    m = 20
    big = 1000
    kap = 0.01
    kapn = 0.01
    gam = 1.0
    rho = 0.05
    rmax = 4.0
    sec = 1.0
    good = 0.5
    upmax = 4.0
    up = 1.0
    bad = 10.0
    down = 0.5
    ncdown = 0.5
    nd = 0.0
    pw = 1.0
    stretch = 10.0
    rounds = 8
    safety = 1.0
    mem = 50
    dense = 2000
    ndl = 0.1
    switch = 300
    lag = 1
    lower = 0
    qp = "active-set"
    trace = 0
    first = 1.0


class VariableMetricStepper(BundleStepper):
    def __init__(self, task: Task, options) -> None:
        start = task.start
        n = start.x.size
        self._concavity = 0
        self._recovers = start.parts[0].payload is not None
        rich = task.constraints or len(start.parts) > 1 or self._recovers
        capacity = options.bundle_size or (
            min(2 * n + 30 * len(start.parts), P.big, 20 + 10**7 // n)
            if rich
            else min(P.m, 2 * n + 10)
        )
        super().__init__(task, int(capacity), P.qp, "CLARABEL")
        self._step_size *= P.first
        self._limited = n > P.dense
        if not self._finder.clips:
            self._bundle.use_metric(Metric(n, P.mem if self._limited else None))
        self._largest = self._step_size
        self._goal = np.inf
        self._anchor = np.inf
        self._rounds = 0
        self._idle = 0
        self._error = np.inf
        self._back = False
        self._mark = start.value
        self._nonconvex = False

    def _locality_weights(self):
        return P.gam * self._concavity, P.kapn if self._concavity else P.kap

    def ask(self):
        if not self._back:
            if self._finder.clips and self.iterations >= P.switch and not self._limited:
                self._finder.clips = False
                self._bundle.use_metric(Metric(self._centre.x.size))
            status = self._plan()
            if status is not None:
                return status
        return self._trial()

    def _plan(self):
        stretched = False
        for _ in range(100):
            step = self._solve()
            tolerance = self._tolerance
            self._error = np.inf
            if step.decrease * P.safety > tolerance:
                return None
            value = self._centre.value
            if abs(self._anchor - value) > tolerance:
                self._anchor, self._goal, self._rounds = value, P.stretch * self._largest, 0
            if self._step_size >= self._goal:
                self._error = step.decrease * P.safety
                if (
                    self._recovers
                    and self._rounds < P.rounds
                    and not certify_cut(
                        self._task, self._centre, self._finder.aggregate(), step.error
                    ).holds
                ):
                    self._goal *= 10
                else:
                    verdict = self._verdict_at_minimum()
                    if verdict is not None:
                        return verdict
                    continue
            if not stretched:
                self._rounds += 1
            stretched = True
            if self._rounds > P.rounds * 3:
                return Status.STALLED
            self._step_size *= 10
        return Status.STALLED

    def tell(self, evaluation: Evaluation) -> None:
        step, t, bundle = self._step, self._step_size, self._bundle
        self.iterations += 1
        aggregate = step.subgradient
        if self._task.constraints:
            aggregate = (bundle.weights * (bundle.components != FREE)) @ bundle.model(
                0, 0
            ).subgradients
        o = self._absorb(evaluation, step.decrease)
        if P.trace and self.iterations % P.trace == 0:
            print(
                self.iterations,
                f"f {self._centre.value:.10e} ach {o.achieved:.2g} v {step.decrease:.1e} al {step.error:.1e} t {t:.1e} d {np.linalg.norm(self._direction):.1e} gam {self._concavity:.1e} act {(bundle.weights > 0).sum()}/{bundle.size} viol {self._centre.violation:.1e} rho {self._penalty and self._penalty.weight} inex {step.inexactness:.1g}",
            )
        if o.achieved > P.good:
            f = min(P.upmax, max(P.up, 0.5 / max(1 - o.achieved, 1e-9)))
        elif o.achieved > SERIOUS:
            f = P.up
        elif not o.informative:
            f = P.ncdown
        elif o.achieved < -P.bad:
            f = P.down
        else:
            f = np.exp(-(P.ndl if self._limited else P.nd) * (step.error / step.decrease) ** P.pw)
        if o.achieved > SERIOUS:
            self._largest = max(self._largest, t)
        self._step_size *= f
        if bundle.metric:
            y = o.scaled - aggregate
            yy = float(y @ y)
            if yy > 1e-24 * float(o.scaled @ o.scaled):
                rho = min(max(P.sec * abs(float(y @ step.direction)) / (t * yy), P.rho), P.rmax)
                if abs(rho - 1) > 0.01:
                    bundle.dilate(y / yy**0.5, 1 - rho**0.5)

    def step_back(self):
        self._step_size *= 0.1

    def certificate(self):
        return Certificate(
            float(np.linalg.norm(self._finder.aggregate())),
            self._step.error,
            self._error,
            self._tolerance,
        )
