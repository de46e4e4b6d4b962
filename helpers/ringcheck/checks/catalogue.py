"""Every kind of finding, and the page that `make docs` writes from them."""

import functools
import importlib
import pkgutil
import re

from ringcheck import checks
from ringcheck.checks.kind import Kind

_HEADING = """\
# Findings

Generated from the rules by `make docs`. A status is `pass`, `warn` (a risk or a suspect), `fail` (shown by
evidence), `unknown` (something broke, and the evidence does not say what) or `skipped`. Words in *italics*
are filled in from your cluster; *advice* names the interface to use, its speed, and why that works.

| Id | Status | Cause | Evidence | Fix |
|---|---|---|---|---|
"""


@functools.cache
def all_kinds() -> dict[str, Kind]:
    names = [module.name for module in pkgutil.iter_modules(checks.__path__, "ringcheck.checks.")]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    return {value.id: value for value in values if isinstance(value, Kind)}


def markdown() -> str:
    kinds = sorted(all_kinds().values(), key=lambda kind: (kind.status == "pass", kind.cause or "~", kind.id))
    return _HEADING + "".join(map(_row, kinds))


def _row(kind: Kind) -> str:
    fix = re.sub(r"\{(\w+)\}", r"*\1*", kind.fix)
    return f"| `{kind.id}` | {kind.status} | {kind.cause or ''} | {kind.shown_by} | {fix} |\n"
