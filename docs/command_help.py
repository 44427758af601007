"""A MkDocs hook that puts each command's own help on the page of commands."""

from gpu_dr.cli.app import build_app

MARKER = "<!-- the help of every command -->"


def on_page_markdown(markdown, **_):
    if MARKER not in markdown:
        return markdown
    return markdown.replace(MARKER, "\n\n".join(_sections(build_app(), "gpu-dr")))


def _sections(group, path):
    for name, command in getattr(group, "commands", {}).items():
        full_name = f"{path} {name}"
        context = command.context_class(command, info_name=full_name, terminal_width=96)
        yield f"## {full_name}\n\n```text\n{command.get_help(context)}\n```"
        yield from _sections(command, full_name)
