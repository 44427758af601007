"""Options that several commands share."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

Output = Annotated[Path, typer.Option("--output", "-o", help="Where to write the result.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
DeviceOption = Annotated[str, typer.Option("--device", help="auto, cpu or cuda.")]
Outliers = Annotated[
    str, typer.Option(help="auto makes gaps of spurious values; keep takes the data as it is.")
]
MemoryLimit = Annotated[
    float | None, typer.Option(help="Memory budget in bytes, such as 4e9. Default: 80% of free.")
]


def count_or_word(text: str) -> int | float | str:
    """An option that takes 3, 0.99 or auto alike."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
