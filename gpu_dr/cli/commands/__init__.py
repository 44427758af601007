"""One module a command, each with a function or Typer group named `command`."""
