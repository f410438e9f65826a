import warnings

import pytest

import oocore


@pytest.fixture
def graph_of(tmp_path, client):
    """Converts text as a file, or any other input as it is. A warning that no test expects is an error."""

    def run(content, name="edges.txt", **options):
        if isinstance(content, str | bytes):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
            content = tmp_path / name
        return oocore.convert_edges(content, tmp_path / "graph.zarr", **{"client": client, "force": True} | options)

    with warnings.catch_warnings():
        warnings.simplefilter("error", oocore.OocoreWarning)
        yield run
