"""The names of a board's pages and figures. Each is a path within the board's folder that is safe in a URL."""

import re

from bench.hashing import digest
from bench.report.sections import Section

PAGE = "report.html"
"""The board's own page, which leads to all the others."""
INDEX = "index.html"
"""The front page of a folder that holds several boards."""
FIGURES = "figures"
METHODS = "methods"
WORKLOADS = "workloads"
ASSETS = "assets"
REPORT_FOLDERS = (FIGURES, METHODS, WORKLOADS, ASSETS)
"""The subfolders whose files are all made anew when a board is drawn."""

_LONGEST_STEM = 80
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def method_page(method: str) -> str:
    """Return the path of a method's page, such as "methods/dp_sgd.html"."""
    name = method.replace(" + ", "-")
    return f"{METHODS}/{_safe_stem(name, needs_digest=name != name.lower())}.html"


def workload_page(section: Section) -> str:
    """Return the path of the page with a workload's entries. If a board has only one workload, that is its own page."""
    if len(section.results.workloads) == 1:
        return PAGE
    return f"{WORKLOADS}/{workload_stem(section)}.html"


def workload_stem(section: Section) -> str:
    """Return the start of the names of a workload's files, such as "ENZYMES-gcn"."""
    name = _workload_name(section.dataset, section.model)
    # Some file systems ignore letter case, so names that differ only in that would share a file.
    all_names = [_workload_name(dataset, model).lower() for dataset, model in section.results.workloads]
    if all_names.count(name.lower()) > 1:
        return _safe_stem(f"{section.dataset} {section.model}", needs_digest=True)
    return _safe_stem(name)


def entry_anchor(spec: str) -> str:
    """Return the id of an entry's row on the page of its workload."""
    return f"entry-{digest(spec)[:8]}"


def _workload_name(dataset: str, model: str) -> str:
    return f"{dataset}-{model}".replace(" (raw)", "-raw")


def _safe_stem(name: str, *, needs_digest: bool = False) -> str:
    """Turn a user's name for something into a file's stem. One that had to be changed gets a digest, to stay unique."""
    # GitHub Pages can leave out files that start with an underscore.
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", name).lstrip("_-")[:_LONGEST_STEM]
    if stem == name and not needs_digest and not _RESERVED_ON_WINDOWS.fullmatch(stem):
        return stem
    return f"{stem or 'x'}-{digest(name)[:6]}"
