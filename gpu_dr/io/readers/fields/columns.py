"""What the columns of a vector table mean, from the names that programs and people give them."""

import functools
import re
from dataclasses import dataclass

_BRACKETED = re.compile(r"\[([^\[\]]*)\]|\(([^()]*)\)")
_TRAILING_UNIT = re.compile(
    r"(?:\s+in\s+|\s*[/,]\s*|[\s_]+)"
    r"((?:[mcuµμ\ufffd]?m|px|pix|pixels?)(?:[/_](?:s|ms|frame|dt)|ps)?)$",
    re.IGNORECASE,
)
_PLAIN_BRACKETS = str.maketrans("（）［］", "()[]")
_LONGEST_LABEL = 200  # the patterns take quadratic time
_PIXELS = ("px", "pix")


def _spellings(axis: str, letter: str) -> tuple[list[str], list[str]]:
    """Names of one position and of its component, the likeliest first, in letters and digits."""
    position = (
        "{a} {a}pos pos{a} {a}position position{a} {a}coord {a}coordinate coordinate{a} {a}d "
        "points{n}"
    )
    component = (
        "{c} v{a} u{a} velocity{c} {c}velocity velocity{a} {a}velocity vel{a} {a}vel {c}vel "
        "velocityv{a} {c}component {c}mean mean{c} {c}avg averagev{a} avgv{a} "
        "displacement{c} displacement{a} {a}displacement d{a} u{n} velocity{n}"
    )
    parts = {"a": axis, "c": letter, "n": "xyz".index(axis)}  # ParaView numbers its columns
    return position.format(**parts).split(), component.format(**parts).split()


(_X, _U), (_Y, _V), (_Z, _W) = map(_spellings, "xyz", "uvw")


@dataclass(frozen=True)
class Roles:
    """Column numbers. `keys` are all the names, in lower case and without units or punctuation."""

    x: int
    y: int
    components: tuple[int, ...]
    keys: tuple[str, ...] = ()
    units: str | None = None
    length_units: str | None = None
    z: int | None = None
    are_named: bool = False


def name_and_unit(label: str) -> tuple[str, str | None]:
    """`"U [m/s]"`, `"U m/s"` and `"u (m/s)"` all give `("u", "m/s")`."""
    label = label[:_LONGEST_LABEL].translate(_PLAIN_BRACKETS)
    units = [square or round_ for square, round_ in _BRACKETED.findall(label)]
    name = _BRACKETED.sub("", label).strip()
    if trailing := _TRAILING_UNIT.search(name):
        name, units = name[: trailing.start()], units or [trailing[1].replace("_", "/")]
    name = name.replace("|", "abs")  # DaVis has "Velocity |V|" beside "Velocity v"
    return re.sub(r"[^a-z0-9]", "", name.lower()), tidy_unit(units[-1] if units else None)


def tidy_unit(unit: str | None) -> str | None:
    """Micro is the only prefix outside ASCII, so it is what an undecodable byte stood for."""
    unit = re.sub("^[\ufffdμΜ]", "µ", (unit or "").strip("[] "))
    if re.fullmatch(r"(?i)([µumc]?m|px|pix|pixels?)(/s|/frame)?", unit):
        unit = unit.lower()
    return None if unit in ("", "-") else unit


@functools.lru_cache(maxsize=64)
def roles_of(names: tuple[str, ...]) -> Roles | None:
    """None unless x, y, u and v are all there. Physical units win over pixels and indices."""
    keys, units = zip(*map(name_and_unit, names), strict=True)

    def best(spellings: list[str]) -> int | None:
        found = [n for n, key in enumerate(keys) if key in spellings]
        return min(found, key=lambda n: (_rank(units[n]), spellings.index(keys[n])), default=None)

    x, y = best(_X), best(_Y)
    # Spelt alike if they can be, since beside "Vx" and "Vy" a plain "V" is the speed.
    alike = [pair for pair in zip(_U, _V, strict=True) if set(pair) <= set(keys)]
    u = best([spelling for spelling, _ in alike] or _U)
    v = best([_V[_U.index(keys[u])]] if alike and u is not None else _V)
    if x is None or y is None or u is None or v is None:
        return None
    w = best([_W[_U.index(keys[u])]])  # spelt like u, so that "dz" does not join "u" and "v"
    components = (u, v) if w is None else (u, v, w)
    return Roles(x, y, components, keys, units[u], units[x], best([_Z[_X.index(keys[x])]]), True)


def names_a_position(names: tuple[str, ...]) -> bool:
    return any(name_and_unit(name)[0] in _X + _Y for name in names)


def _rank(unit: str | None) -> int:
    return 2 if unit is None else int(unit.lower().startswith(_PIXELS))
