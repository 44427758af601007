"""How each program marks the vectors that it rejected or masked."""

import re
from collections.abc import Callable, Iterator

import numpy as np

Rule = Callable[[np.ndarray], np.ndarray]
_NOT_TECPLOT = r"(?s)\A(?!.*VARIABLES\s*=)"

# The column's name, a pattern that the file's header must match, and which values are invalid.
# Names such as "flag" and "status" mean something else in each program, hence the patterns.
_FLAGS: tuple[tuple[str, str, Rule], ...] = (
    ("chc", "", lambda flag: flag <= 0),  # TSI Insight
    ("isvalid", "", lambda flag: flag == 0),  # DaVis
    ("valid", "", lambda flag: flag == 0),
    ("vectortype", "", lambda flag: flag == 0),  # PIVlab
    ("isnan", "", lambda flag: flag > 0),  # PIVlab's Tecplot
    ("typevector", "", lambda flag: flag == 0),
    ("flags", _NOT_TECPLOT, lambda flag: flag > 0),  # OpenPIV
    ("mask", r"#\s*x\W|flags|s2n|sig2noise", lambda flag: flag > 0),
    # Elsewhere a mask's ones may as well be the valid vectors, so only a minority counts.
    ("mask", _NOT_TECPLOT, lambda flag: (flag > 0) & (np.mean(flag > 0) < 0.5)),
    ("status", r"DSExport|>>\*|Dantec|DynamicStudio|\[pix\]|Length\s*\[", lambda flag: flag > 0),
    ("flag", r"PIVview|PIVTEC|3=ValidData", lambda flag: flag < 3),
)
_WRITES_ZEROS = re.compile(r'#\s*DaVis|ZONE\s+T\s*=\s*"Frame \d+"|Velocity u \[', re.IGNORECASE)


def flag_rules(keys: tuple[str, ...], header: str) -> Iterator[tuple[int, Rule]]:
    """The columns that hold a known flag, each with its test for invalid vectors."""
    for key, pattern, rule in _FLAGS:
        if key in keys and re.search(pattern, header, re.IGNORECASE):
            yield keys.index(key), rule


def zero_is_invalid(keys: tuple[str, ...], header: str) -> bool:
    """DaVis writes zeros for invalid vectors, and no other mark unless it adds `isValid`."""
    return "isvalid" not in keys and _WRITES_ZEROS.search(header) is not None
