"""Keeping every checkpoint that a run writes, by the documented layout alone."""

import json
import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch


@contextmanager
def copying_checkpoints(into):
    """Yields a list that gains a copy of the checkpoint folder each time that a state appears in it.

    Each copy is what a kill at that moment would leave.
    """
    copies, rename = [], os.rename

    def rename_and_copy(source, target):
        rename(source, target)
        if re.fullmatch(r"state-\d+", Path(target).name):
            copy = Path(into) / f"copy-{len(copies)}"
            copies.append(shutil.copytree(Path(target).parent, copy, ignore=shutil.ignore_patterns(".*")))

    with patch.object(os, "rename", rename_and_copy):
        yield copies


def details(folder):
    """The attributes of the newest state in a checkpoint folder."""
    return json.loads(max(Path(folder).glob("state-*/zarr.json")).read_text())["attributes"]["oocore"]


def position(folder):
    """The epochs that a checkpoint has finished, and the partitions that it has visited since."""
    state = details(folder)
    return len(state["history"]), state["visited"]
