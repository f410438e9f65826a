"""What a command costs on a small file, from the start of its process to the end."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import corpora
from benchmarks.measuring import heading, row, scratch, timed

_COMMANDS = ["convert text text corpus", "train word2vec corpus vectors", "train lda corpus topics"]


def run() -> Iterator[str]:
    with scratch() as folder:
        (folder / "text").write_text(corpora.dictionary().read_text()[: 10**6])
        yield heading("Commands on 1 MB of the dictionary corpus, with a warm compile cache", "command", "seconds")
        for command in _COMMANDS:
            arguments = [Path(sys.executable).with_name("oocore"), *command.split(), "--force"]
            job = partial(subprocess.run, arguments, cwd=folder, capture_output=True, check=True)
            job()
            yield row(f"`oocore {' '.join(command.split()[:2])}`", f"{timed(job).seconds:.1f}")
