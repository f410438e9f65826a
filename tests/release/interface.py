"""Describes the public interface of whichever oocore is imported, as JSON."""

import inspect

import click

import oocore
from oocore import commands


def parameters(function):
    return [
        {"name": name, "kind": each.kind.name, "default": None if each.default is each.empty else repr(each.default)}
        for name, each in inspect.signature(function).parameters.items()
    ]


def _is_public(name):
    return not name.startswith("_") or name in ("__len__", "__iter__", "__getitem__", "__contains__", "__enter__")


def library():
    """The parameters of each public function, class and method. A class's other attributes have None."""
    found = {}
    for name in oocore.__all__:
        thing = getattr(oocore, name)
        if inspect.isclass(thing) and issubclass(thing, Exception):
            found[name] = None
            continue
        found[name] = parameters(thing)
        for member in filter(_is_public, dir(thing) if inspect.isclass(thing) else ()):
            value = getattr(thing, member)
            is_method = inspect.isfunction(value) or inspect.ismethod(value)
            found[f"{name}.{member}"] = parameters(value) if is_method else None
    return found


def _parameter(parameter, context):
    facts = parameter.to_info_dict()
    described = {key: facts[key] for key in ("opts", "secondary_opts", "required", "nargs", "multiple", "envvar")}
    metavar = parameter.type.get_metavar(parameter, context) or ""
    return described | {
        "is_flag": facts.get("is_flag", False),
        "default": repr(facts["default"]),
        "words": sorted(word for word in metavar.strip("[]").split("|") if word),
    }


def command_line(command=commands.oocore, path="oocore"):
    """Each command's arguments, in order, and its flags."""
    described = [(each, _parameter(each, click.Context(command))) for each in command.params]
    found = {
        path: {
            "arguments": [facts | {"opts": None} for each, facts in described if isinstance(each, click.Argument)],
            "flags": {each.opts[0]: facts for each, facts in described if isinstance(each, click.Option)},
        }
    }
    for name, inner in getattr(command, "commands", {}).items():
        found |= command_line(inner, f"{path} {name}")
    return found
