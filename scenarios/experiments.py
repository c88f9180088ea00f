"""Runs one of the papers' experiments, which are functions and not scenario files."""

from __future__ import annotations

import inspect
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gamekit.storage import fingerprint, versions
from scenarios.findings import Findings
from scenarios.folder import claim, default_folder
from scenarios.mistakes import at, require_known
from scenarios.papers import EXPERIMENTS
from scenarios.report import publish
from scenarios.scenario import or_none, to_toml


def defaults(name: str) -> dict[str, Any]:
    """The options of an experiment, as it runs unless told otherwise."""
    parameters = inspect.signature(resolve_name(EXPERIMENTS[name][0])).parameters
    return {key: parameter.default for key, parameter in parameters.items()}


def conduct(
    name: str, changes: dict[str, Any], out: Path | None, data: Path | None
) -> tuple[Findings, Path]:
    """The findings, and the folder that they were written to."""
    (function, about), options = EXPERIMENTS[name], defaults(name)
    with at(name):
        require_known("option", changes, options)
    options |= {key: or_none(value) for key, value in changes.items()}
    if data is not None and "data" in options:
        options["data"] = data.resolve()
    work = fingerprint([name, options, versions()["gamekit"]])
    folder = out or default_folder(name, work)
    with claim(folder, work, name=name):
        with at(name):
            findings = resolve_name(function)(**options)
        facts = {"Configuration": to_toml(options)}
        publish(findings, folder, name=name, about=about, remarks=[findings.summary], facts=facts)
    return findings, folder
