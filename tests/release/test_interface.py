"""A program that was written against the release keeps working. Additions are free."""

import json

import pytest

import oocore
from tests.release import interface


@pytest.fixture(scope="module")
def released(recorded):
    return json.loads((recorded / "interface.json").read_text())


def breaks_in_call(before, now):
    """The parameters that an old call could no longer pass, or that it would now have to."""
    positional = [each for each in before if each["kind"].startswith(("POSITIONAL", "VAR_POSITIONAL"))]
    moved = [each for place, each in enumerate(positional) if now[place : place + 1] != [each]]
    keywords = {each["name"]: each["default"] for each in now if "KEYWORD" in each["kind"]}
    changed = [each for each in before if each not in positional and keywords.get(each["name"], ...) != each["default"]]
    old_names = {each["name"] for each in before}
    required = [
        each for each in now if each["name"] not in old_names and each["default"] is None and "VAR" not in each["kind"]
    ]
    return [each["name"] for each in moved + changed + required]


def test_every_released_name_is_still_there(released):
    assert set(released["library"]) - set(interface.library()) == set()


def test_every_released_call_takes_the_same_arguments_with_the_same_defaults(released):
    now = interface.library()
    breaks = {name: breaks_in_call(before, now[name]) for name, before in released["library"].items() if before}
    assert {name: found for name, found in breaks.items() if found} == {}


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (lambda a, b=1, c=3, *, k=2, new=0: None, []),
        (lambda b, a=1, *, k=2: None, ["a", "b"]),
        (lambda a, *, b=1, k=2: None, ["b"]),
        (lambda a, b=1, *, k=3: None, ["k"]),
        (lambda a, b=1: None, ["k"]),
        (lambda a, b=1, *, k=2, new: None, ["new"]),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(now, broken):
    assert breaks_in_call(interface.parameters(lambda a, b=1, *, k=2: None), interface.parameters(now)) == broken


def test_objects_have_the_released_attributes(released, recorded):
    text, vectors = oocore.open_corpus(recorded / "text"), oocore.Word2Vec(epochs=1).fit(recorded / "text")
    things = [text, oocore.Loader(text), vectors, vectors.wv, oocore.LDA(epochs=1).fit(text)]
    assert {type(thing).__name__ for thing in things} == set(released["instances"])
    for thing in things:
        assert [name for name in released["instances"][type(thing).__name__] if not hasattr(thing, name)] == []


def test_every_released_command_takes_the_same_arguments(released):
    now = interface.command_line()
    assert {name: now[name]["arguments"] for name in released["commands"]} == {
        name: command["arguments"] for name, command in released["commands"].items()
    }


def test_every_released_flag_keeps_its_default_its_variable_and_its_choices(released):
    now = interface.command_line()
    for name, command in released["commands"].items():
        for flag, before in command["flags"].items():
            found = now[name]["flags"][flag]
            assert set(before["words"]) <= set(found["words"]), f"{name} {flag}"
            if found["multiple"] and not before["multiple"]:  # A flag may come to take several values.
                before |= {"multiple": True, "default": f"({before['default']},)"}
            assert found | {"words": None} == before | {"words": None}, f"{name} {flag}"


def test_no_released_command_has_a_new_required_flag(released):
    now = interface.command_line()
    flags = [(name, flag, facts) for name in released["commands"] for flag, facts in now[name]["flags"].items()]
    assert [(name, flag) for name, flag, facts in flags if facts["required"]] == []
