"""Hand the notebooks to the user, and open them."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import NoReturn

from ringcheck.errors import RingcheckError

FIRST_NOTEBOOK = "00-start.ipynb"


def _source_folder() -> Path:
    """In the package when installed from a wheel; at the top of the checkout when installed editable."""
    package = Path(__file__).parent
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parents[1] / "notebooks"


def copy_notebooks(folder: Path) -> list[str]:
    """Copy those that are missing. Return the names of those that differ from ours, and were kept."""
    kept = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for source in sorted(_source_folder().glob("[0-9][0-9]-*.ipynb")):
            target = folder / source.name
            if not os.path.lexists(target):
                target.write_bytes(source.read_bytes())
            elif not target.is_file() or target.read_bytes() != source.read_bytes():
                kept.append(source.name)
    except OSError as error:
        raise RingcheckError(f"cannot copy the notebooks to {folder}: {error.strerror}") from None
    return kept


def open_jupyterlab(folder: Path, options: list[str]) -> NoReturn:
    if importlib.util.find_spec("jupyterlab") is None:
        raise RingcheckError(f"JupyterLab is missing: run {sys.executable} -m pip install jupyterlab")
    os.chdir(folder)
    start_page = f"--LabApp.default_url=/lab/tree/{FIRST_NOTEBOOK}"
    as_root = ["--allow-root"] if os.geteuid() == 0 else []  # In a job's container there is no other user.
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", start_page, *as_root, *options])
