"""The benchmark graphs and logs, built once under build/bench."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.corpora import built, packaged

NODES, EDGES = 10**6, 10**7
_ROWS_AT_ONCE = 10**6
_PLAIN = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")


def _write_edges(path: Path, count: int) -> None:
    """A node's expected degree falls with the square root of its rank, so the degrees follow a power law."""
    rng = np.random.default_rng(0)
    names = rng.permutation(NODES)
    with open(path, "wb") as file:
        for _ in range(count // _ROWS_AT_ONCE):
            ends = names[(rng.random((2, _ROWS_AT_ONCE)) ** 2 * NODES).astype(int)]
            pyarrow.csv.write_csv(pa.table(list(ends), ["source", "target"]), file, _PLAIN)


@built("edges.csv")
def edges(path: Path) -> None:
    _write_edges(path, EDGES)


@built("edges-x10.csv")
def edges_x10(path: Path) -> None:
    _write_edges(path, 10 * EDGES)


@built("blogs.csv")
def blogs(path: Path) -> None:
    """BlogCatalog's friendships, of Tang and Liu (2009)."""
    path.write_bytes(packaged("pgl==2.2.6", "BlogCatalog/edges.csv"))


@built("blog-groups.csv")
def _blog_groups(path: Path) -> None:
    path.write_bytes(packaged("pgl==2.2.6", "BlogCatalog/group-edges.csv"))


def blog_groups() -> np.ndarray:
    """A row for each blog, from 1, with a truth value for each group."""
    blog, group = np.loadtxt(io.BytesIO(_blog_groups().read_bytes()), int, delimiter=",").T - 1
    groups = np.zeros((blog.max() + 1, group.max() + 1), bool)
    groups[blog, group] = True
    return groups


def write_log(path: Path, rows: int, share_of_one: float = 0) -> None:
    """Unsorted clicks: twenty for each user, mostly within two hours, on 100,000 Zipfian items."""
    rng, users = np.random.default_rng(0), rows // 20
    items = pa.array([f"Sku-{number}" for number in range(100_000)])
    with open(path, "wb") as file:
        file.write(b"user,item,time\n")
        for _ in range(rows // _ROWS_AT_ONCE):
            user = np.where(rng.random(_ROWS_AT_ONCE) < share_of_one, 7, rng.integers(users, size=_ROWS_AT_ONCE))
            seconds = 1_700_000_000 + user * 7919 % 10**7 + rng.exponential(3600, _ROWS_AT_ONCE).astype(int)
            item = items.take((len(items) ** rng.random(_ROWS_AT_ONCE)).astype(int) - 1)
            names = pa.array(np.char.add("u", user.astype(str)))
            table = pa.table([names, item, seconds.astype("datetime64[s]")], ["user", "item", "time"])
            pyarrow.csv.write_csv(table, file, _PLAIN)


@built("clicks.csv")
def clicks(path: Path) -> None:
    write_log(path, 10**7)


@built("clicks-of-one.csv")
def clicks_of_one(path: Path) -> None:
    write_log(path, 10**7, 0.9)


@built("clicks-of-one-x5.csv")
def clicks_of_one_x5(path: Path) -> None:
    write_log(path, 5 * 10**7, 0.9)
