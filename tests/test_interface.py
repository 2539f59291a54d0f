"""The public names, signatures, flags and macros. One may go or change only with an upgrade step.

After changing them on purpose, record it: python -m tests.test_interface
A line that is gone stays in the record, marked. After its mark, put the heading under which
CHANGELOG.md gives its upgrade step.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import rsql
import rsql.sklearn
from rsql.api import integrations
from rsql.cli import command

RECORD = Path(__file__).with_name("interface.txt")
CHANGELOG = RECORD.parents[1] / "CHANGELOG.md"
GONE = "  # gone: "


def parameters(name, function):
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        default = "" if each.default is each.empty else f"={each.default!r}"
        how = (
            f"position {place}"
            if each.kind is each.POSITIONAL_OR_KEYWORD
            else each.kind.name.lower()
        )
        yield f"{name}({each.name}{default}) {how}"


def members(name, kind):
    yield name
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    yield from (f"{name}.{each.name}" for each in fields if not each.name.startswith("_"))
    for base in (each for each in kind.__mro__ if each.__module__.startswith("rsql")):
        for member in (each for each in vars(base) if not each.startswith("_")):
            value = inspect.getattr_static(kind, member)
            is_call = inspect.isfunction(value) or isinstance(value, staticmethod)
            yield from parameters(f"{name}.{member}", value) if is_call else [f"{name}.{member}"]


def interface():
    for name in rsql.__all__:
        value = getattr(rsql, name)
        yield from (members if inspect.isclass(value) else parameters)(f"rsql.{name}", value)
    for name in rsql.sklearn.__all__:
        yield from parameters(f"rsql.sklearn.{name}", getattr(rsql.sklearn, name))
    yield from members("frame.rsql", integrations.Namespace)
    for name, each in command.commands.items():
        for option in each.params:
            for flag in (*option.opts, *option.secondary_opts):
                yield f"$ rsql {name} {flag}"
                yield from (
                    f"$ rsql {name} {flag} {choice}"
                    for choice in getattr(option.type, "choices", ())
                )
    for name, listed in re.findall(
        r"MACRO (rsql_\w+)\((.*?)\) AS TABLE", integrations.script(), re.DOTALL
    ):
        for place, each in enumerate(" ".join(listed.split()).split(", ")):
            yield f"SQL {name}({each}) position {place}"


def unexplained(record, changelog):
    """The lines that are gone, and name no section of the changelog that has an upgrade step."""
    sections = (each.partition("\n") for each in changelog.split("\n### ")[1:])
    steps = {heading for heading, _, text in sections if "**To upgrade:**" in text}
    return [line for line in record if GONE in line and line.partition(GONE)[2] not in steps]


def test_the_interface_is_the_recorded_one():
    recorded = {line for line in RECORD.read_text().splitlines() if GONE not in line}
    current = set(interface())
    assert sorted(recorded - current) == [], "these would break programs"
    assert sorted(current - recorded) == [], "these are new: make them private, or record them"


def test_whatever_is_gone_has_an_upgrade_step():
    assert unexplained(RECORD.read_text().splitlines(), CHANGELOG.read_text()) == []
    changelog = "# Changes\n### One\n**To upgrade:** do so.\n### Two\nNo step.\n"
    record = ["kept", f"a{GONE}One", f"b{GONE}Two", f"c{GONE}?"]
    assert unexplained(record, changelog) == record[2:]


if __name__ == "__main__":
    current = set(interface())
    earlier = (line for line in RECORD.read_text().splitlines() if line not in current)
    gone = {line if GONE in line else f"{line}{GONE}?" for line in earlier}
    RECORD.write_text("".join(f"{line}\n" for line in sorted(current | gone)))
