"""One self-contained HTML page, with its tables as CSV and its figures as PNG and PDF."""

import base64
import io
import json
import numbers
import os
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from html import escape
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpu_dr import __version__
from gpu_dr.io.output import atomic_folder, atomic_write
from gpu_dr.io.tables.csv_output import write_csv


def save_figure(
    figure: Figure, path: Path, *, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> None:
    with atomic_write(path, overwrite=overwrite, inputs=inputs) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=120)


PAGE_NAME = "report.html"
_DPI, _LONGEST_LIST = 130, 12
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "matplotlib")
_NOTHING_FROM_OUTSIDE = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)


class Page:
    """Add parts from top to bottom, then `write`. Every string is shown as plain text.

    A part's `name` is the stem of its files.
    """

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self._parts: list[str] = []
        self._headings: list[str] = []
        self._tables: dict[str, tuple[Sequence[str], list[Sequence[Any]]]] = {}
        self._pictures: dict[str, bytes] = {}

    def heading(self, text: str) -> None:
        self._parts.append(f'<h2 id="part{len(self._headings)}">{escape(text)}</h2>')
        self._headings.append(text)

    def paragraph(self, text: str) -> None:
        self._parts.append(_tag("p", text))

    def highlight(self, headline: str, *paragraphs: str) -> None:
        """A box for what the reader must not miss."""
        rest = "".join(_tag("p", text) for text in paragraphs)
        self._parts.append(f"<aside><p>{_tag('strong', headline)}</p>{rest}</aside>")

    def code(self, text: str) -> None:
        self._parts.append(_tag("pre", text))

    def table(
        self,
        name: str,
        header: Sequence[str],
        rows: Iterable[Sequence[Any]],
        *,
        formats: Mapping[str, Callable[[Any], str]] | None = None,
        marked: int | None = None,
        folded: str | None = None,
    ) -> None:
        """The CSV file has every digit; the page rounds, or applies a column's `formats`.

        Row number `marked` stands out. With `folded`, the table opens at a click on that text.
        """
        rows = list(rows)
        self._tables[name] = header, rows
        shows = [(formats or {}).get(title, _shown) for title in header]
        kinds = [
            "number" if any(isinstance(row[column], numbers.Real) for row in rows) else "text"
            for column in range(len(header))
        ]
        titles = (_tag("th", t.replace("_", " "), k) for t, k in zip(header, kinds, strict=True))
        lines = [f"<tr>{''.join(titles)}</tr>"]
        for number, row in enumerate(rows):
            cells = "".join(
                _tag("td", "" if value is None else show(value), kind)
                for value, show, kind in zip(row, shows, kinds, strict=True)
            )
            lines.append(f'<tr class="{"marked" * (number == marked)}">{cells}</tr>')
        table = f'<div class="scroll"><table>{"".join(lines)}</table></div>'
        table += f'<p class="files">{_link(f"{name}.csv", f"{name}.csv")}</p>'
        self._parts.append(
            f"<details>{_tag('summary', folded)}{table}</details>" if folded else table
        )

    def columns(self, name: str, columns: Mapping[str, Sequence[Any] | Any]) -> None:
        """A table too long to show: only its CSV file, and a link."""
        self._tables[name] = list(columns), list(zip(*columns.values(), strict=True))
        self._parts.append(f'<p class="files">{_link(f"{name}.csv", f"{name}.csv")}</p>')

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        links = []
        for kind in ("png", "pdf"):
            path, buffer = f"figures/{name}.{kind}", io.BytesIO()
            figure.savefig(buffer, format=kind, dpi=_DPI)
            figure.set_layout_engine("none")  # the layout is found, and finding it is slow
            self._pictures[path] = buffer.getvalue()
            links.append(_link(path, kind.upper()))
        encoded = base64.b64encode(self._pictures[f"figures/{name}.png"]).decode()
        self._parts.append(
            f'<figure><img alt="{escape(name.replace("_", " "))}" '
            f'width="{figure.get_figwidth() * 100:.0f}" src="data:image/png;base64,{encoded}">'
            f"<figcaption>{escape(caption)} {' · '.join(links)}</figcaption></figure>"
        )

    def clouds(self, clouds: Iterable[Mapping[str, Any]], caption: str) -> None:
        """Points that the reader can turn in 3-D.

        Each cloud has a `title`, `points` within the unit ball, a `palette` of CSS colours, and
        `shades`, each point's place in the palette.
        """
        canvases = "".join(
            f'<canvas class="cloud" width="560" height="560" tabindex="0" role="img" '
            f'aria-label="{escape(cloud["title"])}" '
            f'data-cloud="{escape(json.dumps(cloud, separators=(",", ":")))}"></canvas>'
            for cloud in clouds
        )
        self._parts.append(
            f'<figure><div class="clouds">{canvases}</div>{_tag("figcaption", caption)}</figure>'
        )

    def viewer(self, content: Mapping[str, Any], caption: str, first: int = 0) -> None:
        """A spectrum whose points show their modes. `content` is a `Viewer`'s, with its axes."""
        self._parts.append(
            f'<figure class="viewer" data-first="{first}" '
            f'data-modes="{escape(json.dumps(content, separators=(",", ":")))}"><div class="panes">'
            '<svg viewBox="0 0 480 300" role="img" aria-label="spectrum"></svg>'
            '<div><canvas role="img"></canvas>'
            '<div class="bar"><small></small><span></span><small></small></div></div></div>'
            '<div class="controls"><label>Mode <select></select></label>'
            '<label>Component <select></select></label><button type="button">Play</button>'
            '<label>Phase <input type="range" min="0" max="360" value="0"></label></div>'
            f"{_tag('figcaption', caption)}</figure>"
        )

    def about_the_run(
        self,
        command: str | None,
        data: str,
        inputs: Sequence[Path],
        settings: Mapping[str, Any],
        device: str,
    ) -> None:
        """What it takes to make the page again."""
        self.heading("This run")
        if command:
            self.code(command)
        names = [path.name for path in inputs]
        versions = {"gpu_dr": __version__, "Python": platform.python_version()}
        versions |= {name: metadata.version(name) for name in _LIBRARIES}
        facts = {
            "data": data,
            "files": f"{len(names):,}: {names[0]} to {names[-1]}" if names[1:] else "".join(names),
            **{name: _setting(value) for name, value in settings.items()},
            "device": f"{device}, on {platform.system()} {platform.machine()}",
            "versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
        }
        self.table("settings", ["setting", "value"], [item for item in facts.items() if item[1]])

    def html(self) -> str:
        assets = files("gpu_dr.report") / "assets"
        names = "page.css", "clouds.js", "modes.js"
        style, *scripts = ((assets / name).read_text("utf-8") for name in names)
        contents = "".join(_link(f"#part{i}", text) for i, text in enumerate(self._headings))
        return "\n".join(
            [
                '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
                f'<meta http-equiv="Content-Security-Policy" content="{_NOTHING_FROM_OUTSIDE}">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f'<link rel="icon" href="data:,">{_tag("title", self.title)}',
                f"<style>{style}</style></head><body><header>{_tag('h1', self.title)}",
                f"{_tag('p', self.subtitle)}<nav>{contents}</nav></header><main>",
                *self._parts,
                f"</main><script>{''.join(scripts)}</script></body></html>",
            ]
        )

    def write(self, folder: Path) -> None:
        """Write the page and its files into what `report_folder` yields."""
        for name, (header, rows) in self._tables.items():
            write_csv(folder / f"{name}.csv", header, rows)
        for name, content in self._pictures.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        (folder / PAGE_NAME).write_text(self.html(), "utf-8", errors="backslashreplace")


def report_folder(
    path: str | os.PathLike[str], *, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> AbstractContextManager[Path]:
    """Refuses at once to replace a report; what is written inside arrives whole or not at all."""
    return atomic_folder(path, [PAGE_NAME], overwrite=overwrite, inputs=inputs)


def _setting(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    return f"an array of shape {np.shape(value)}" if np.size(value) > _LONGEST_LIST else str(value)


def _tag(name: str, text: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>"


def _link(target: str, text: str) -> str:
    return f'<a href="{escape(target)}">{escape(text)}</a>'


def _shown(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return str(value)
    return f"{value:,}" if isinstance(value, numbers.Integral) else f"{value:.4g}"
