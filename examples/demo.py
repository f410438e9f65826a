"""`make demo`: converts a corpus, trains both models and shows what they learned, through the command line."""

import shlex
import subprocess
import sys
from pathlib import Path

import oocore


def run(*arguments):
    words = list(map(str, arguments))
    print(f"\n$ oocore {shlex.join(words)}", flush=True)
    if status := subprocess.run([sys.executable, Path(__file__).parent.parent / "cli.py", *words]).returncode:
        sys.exit(status)


folder, own = Path(sys.argv[1]), sys.argv[2:]
folder.mkdir(parents=True, exist_ok=True)
text, corpus, vectors, topics = (
    folder / name for name in ("docstrings.txt", "corpus.zarr", "vectors.zarr", "topics.zarr")
)
if not own:
    print("Collecting the docstrings of the standard library and the installed packages.", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name("docstrings.py"), text], check=True)

run("convert", "text", *(own or [text]), corpus, "--force")
run("train", "word2vec", corpus, vectors, "--epochs", 10, "--force")
run("train", "lda", corpus, topics, "--holdout", 0.05, "--force", *([] if own else ["--max-df", 0.05]))
for word in (
    [words[0][0] for words in oocore.load_model(topics).top_words(1)[:4]]
    if own
    else ["socket", "matrix", "thread", "red"]
):
    run("similar", vectors, word, "--top", 5)
run("topics", topics)
run("report", topics, folder / "topics.html", "--corpus", corpus, "--force")
run("report", vectors, folder / "vectors.html", "--force")
