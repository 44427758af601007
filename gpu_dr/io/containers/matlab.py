"""What the two MATLAB formats share once their variables are listed."""

from pathlib import Path

import numpy as np

from gpu_dr.io.containers import pivlab
from gpu_dr.io.containers.catalog import Catalog, Entry
from gpu_dr.io.containers.cells import Cells, cell_entry


def catalog_of(path: Path, variables: dict[str, Entry | Cells]) -> Catalog:
    entries = {
        name: item if isinstance(item, Entry) else cell_entry(item, f"{path}: {name}")
        for name, item in variables.items()
    }
    catalog = Catalog(path, entries, from_matlab=True)
    if (results := variables.get("resultslist")) and not isinstance(results, Entry):
        pivlab.add_session(catalog, results)
    pivlab.add_conventions(catalog)
    return catalog


def text_entry(text: str) -> Entry:
    return Entry.of(np.array(text))
