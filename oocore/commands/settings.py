"""Options from outside the command line. A flag wins over an OOCORE_* variable, and that over the TOML file."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import click

from oocore.errors import OocoreError


def _options(command: click.Command) -> Iterator[tuple[str, click.Option]]:
    """The options of a command, or of all those under a group, by their flags without the dashes."""
    if isinstance(command, click.Group):
        for inner in command.commands.values():
            yield from _options(inner)
    else:
        yield from ((option.opts[0][2:], option) for option in command.params if isinstance(option, click.Option))


def read_environment(group: click.Group) -> None:
    for name, option in _options(group):
        if name != "force":  # Replacing an output is asked for each time.
            option.envvar = "OOCORE_" + name.upper().replace("-", "_")


def _defaults(command: click.Command, table: dict[str, Any], inherited: dict[str, Any], where: str) -> dict[str, Any]:
    """Click's `default_map`. A key applies to every command under its table that has such an option."""
    inner, options = getattr(command, "commands", {}), dict(_options(command))
    own = {
        key.replace("_", "-"): value for key, value in table.items() if not (key in inner and isinstance(value, dict))
    }
    for name, value in own.items():
        if name not in options or name == "force" or isinstance(value, dict):
            raise OocoreError(f"{where}: {name} is not an option that can be set there.")
    values = inherited | own
    if inner:
        tables: dict[str, Any] = {name: table[name] if isinstance(table.get(name), dict) else {} for name in inner}
        return {name: _defaults(inner[name], tables[name], values, f"{where}, {name}") for name in inner}

    def typed(option: click.Option, value: Any) -> Any:
        return (list(map(str, value)) if isinstance(value, list) else [str(value)]) if option.multiple else str(value)

    return {str(option.name): typed(option, values[name]) for name, option in options.items() if name in values}


def _load(context: click.Context, _: click.Parameter, file: BinaryIO | None) -> None:
    if file is not None:
        import tomllib

        try:
            table = tomllib.loads(file.read().decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise OocoreError(f"{file.name} is not TOML in UTF-8: {error}") from None
        context.default_map = _defaults(context.command, table, {}, file.name)


config_flag = click.option(
    "--config",
    type=click.File("rb"),
    envvar="OOCORE_CONFIG",
    expose_value=False,
    callback=_load,
    metavar="FILE",
    help="Take options from a TOML file. OOCORE_* variables, such as OOCORE_THREADS, set them too.",
)
