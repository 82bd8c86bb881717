"""Finds plugins and collects what they offer, without letting a broken one stop the rest."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

import pluggy

from nsopt import hooks
from nsopt.validation import unknown_name

DISABLE_VARIABLE = "NSOPT_DISABLE_PLUGINS"
KINDS = {
    "problems": "problem",
    "losses": "loss",
    "initializers": "initializer",
    "solvers": "solver",
}


class PluginWarning(UserWarning):
    """An installed plugin failed to load and was skipped."""


@dataclass(frozen=True)
class Entry:
    """One named factory, and the plugin that provides it."""

    kind: str
    name: str
    factory: Callable[..., Any]
    provider: str

    @property
    def description(self) -> str:
        return (self.factory.__doc__ or "").strip().partition("\n")[0]


@dataclass
class Catalogue:
    """Everything on offer, and by provider the reason for each plugin that failed to load."""

    entries: list[Entry]
    failures: dict[str, str]


def entries_of(plugin: object, provider: str) -> list[Entry]:
    """Call a plugin's hooks. A manager of its own keeps a failure from leaving hooks behind."""
    manager = pluggy.PluginManager(hooks.GROUP)
    manager.add_hookspecs(hooks)
    manager.register(plugin, provider)
    hook_names = {f"nsopt_{kind}": kind for kind in KINDS}
    implemented = [hook.name for hook in manager.get_hookcallers(plugin) or []]
    try:
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        misspelt = next(name for name in implemented if name not in hook_names)
        raise ValueError(unknown_name("hook", misspelt, hook_names)) from error
    if not implemented:
        raise ValueError("it implements no hook: mark its functions with @nsopt.hookimpl")

    entries = []
    for hook_name, kind in hook_names.items():
        for factories in getattr(manager.hook, hook_name)():
            if not isinstance(factories, Mapping) or not all(
                isinstance(name, str) and callable(factory) for name, factory in factories.items()
            ):
                raise TypeError(f"{hook_name} must return a dict of names to classes or functions")
            entries += [Entry(kind, name, factory, provider) for name, factory in factories.items()]
    return entries


def discover() -> Catalogue:
    """Load the installed plugins, but for those that the environment disables."""
    disabled = {name.strip() for name in os.environ.get(DISABLE_VARIABLE, "").split(",")}
    catalogue = Catalogue([], {})
    for point in entry_points(group=hooks.GROUP):
        distribution = point.dist.name if point.dist else point.module
        provider = f"{distribution}:{point.name}"
        if disabled & {point.name, distribution, provider}:
            continue
        try:
            catalogue.entries += entries_of(point.load(), provider)
        except (Exception, SystemExit) as error:
            catalogue.failures[provider] = reason = f"{type(error).__name__}: {error}"
            message = f"Skipped the nsopt plugin {provider}, which failed to load. {reason}"
            warnings.warn(message, PluginWarning, stacklevel=2)
    return catalogue
