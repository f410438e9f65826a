"""What a conversion decided and found, so that a user can see at a glance whether the input was read as meant."""

from typing import Any

import numpy as np

from oocore.errors import excerpt
from oocore.store.corpus import check_ids
from oocore.store.root import Store

_FIRST_TOKENS, _MOST_NAMES = 8, 8


def decisions(store: Store) -> str:
    origin = store.attributes["origin"]
    said = [f"format {origin['format']}"]
    if "header" in origin:
        names = origin["header"] or []
        shown = " ".join(map(excerpt, names[:_MOST_NAMES])) + " ..." * (len(names) > _MOST_NAMES)
        said.append(f"header {shown}" if names else "no header")
        said += [f"rows passed over {origin['title_rows']}"] if origin["title_rows"] else []
        said.append("no separator" if origin["separator"] == "none" else f"separator {origin['separator']!r}")
        said.append(f"quoting {origin['quoting']}")
    said += [f"column {excerpt(name)}" for name in origin.get("columns", ())]
    said += [f"id column {excerpt(origin['id_column'])}"] if origin.get("id_column") else []
    return ", ".join(said)


def findings(store: Store) -> dict[str, Any]:
    """A document is empty, and a token is there, as the corpus has them: without the words that were dropped."""
    indptr, words = store.arrays["indptr"], store.arrays["words"]
    empty = sum(int((np.diff(indptr.read(start, stop + 1)) == 0).sum()) for start, stop in indptr.chunk_ranges())
    first = check_ids(store, store.arrays["indices"].read(0, min(int(indptr.read(0, 2)[-1]), _FIRST_TOKENS))).tolist()
    spelled = {word: str(words.read_nearby(word, word + 1)[0]) for word in sorted(first)}
    return {"empty_documents": empty, "first_tokens": [spelled[word] for word in first]}
