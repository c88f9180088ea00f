"""Runs one of the papers' experiments, which are functions and not scenario files."""

from __future__ import annotations

import inspect
import warnings
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gamekit import validate
from gamekit.storage import fingerprint, versions
from scenarios.papers import EXPERIMENTS
from scenarios.report.findings import Findings
from scenarios.report.page import publish
from scenarios.run.folder import claim, default_folder, require_ours
from scenarios.spec.errors import at, require_known
from scenarios.spec.hardware import require_device
from scenarios.spec.scenario import or_none, to_toml


def options_of(name: str, changes: dict[str, Any]) -> dict[str, Any]:
    """An experiment's defaults, with changes that are each of their default's kind."""
    parameters = inspect.signature(resolve_name(EXPERIMENTS[name][0])).parameters
    options = {key: parameter.default for key, parameter in parameters.items()}
    with at(name):
        require_known("option", changes, options)
        for key, value in changes.items():
            options[key] = _checked(key, or_none(value), str(parameters[key].annotation))
    return options


def _checked(key: str, value: Any, annotation: str) -> Any:
    if annotation.startswith("Sequence["):
        values = value if isinstance(value, list) else [value]
        for one in values:
            _checked(f"each of {key}", one, annotation.removeprefix("Sequence[")[:-1])
        if not values or len(set(values)) < len(values):
            raise ValueError(f"{key} needs at least one value, and none twice")
        return values
    if annotation == "int":
        validate.count(key, value, 0)
    elif annotation == "float":
        validate.non_negative(key, value)
    return value


def conduct(
    name: str, changes: dict[str, Any], out: Path | None, data: Path | None, device: str | None
) -> tuple[Findings, Path]:
    """The findings, and the folder that they were written to."""
    (function, about), options = EXPERIMENTS[name], options_of(name, changes)
    if data is not None and "data" in options:
        options["data"] = data.resolve()
    elif data is not None:
        warnings.warn(f"{data} is not used: this experiment reads no data files", stacklevel=2)
    if device is not None and "device" in options:
        options["device"] = device
    else:
        require_device(None, device)
    work = fingerprint([name, options | {"device": None}, versions()["gamekit"]])
    folder = out or default_folder(name, work)
    require_ours(folder, work)  # It is claimed later, so that a mistake leaves nothing behind.
    with at(name):
        findings = resolve_name(function)(**options)
    with claim(folder, work, name=name):
        facts = {"Configuration": to_toml(options)}
        publish(findings, folder, name=name, about=about, remarks=[findings.summary], facts=facts)
    return findings, folder
