"""docs/python.md is made from the docstrings. After changing one: python -m tests.test_reference"""

import dataclasses
import inspect
import re

import rsql
from rsql.cli import command
from tests.tables import ROOT
from tests.test_docstrings import entries, members

PAGE, MARK = ROOT / "docs" / "python.md", "<!-- The rest is made from the docstrings. -->\n"
# Every call that reads rows takes these.
SHARED = {"connection", "read_options", "storage_options", "memory_limit", "threads"}
CLASSES = [
    "DecisionTable",
    "Analysis",
    "Selection",
    "Model",
    "Evaluation",
    "Scorecard",
    "Significance",
    "Reduct",
    "Reducts",
    "NeighborModel",
]


def first_sentence(text):
    return re.split(r"(?<=\.) (?=[A-Z`])", " ".join(text.split("\n\n")[0].split()))[0].rstrip(".")


def line(name, call):
    parameters = inspect.signature(call).parameters
    is_reading = {"connection", "read_options"} <= set(parameters)
    left_out = ("self", *SHARED) if is_reading else ("self",)
    given = [
        "**" * (x.kind is x.VAR_KEYWORD) + name
        for name, x in parameters.items()
        if name not in left_out
    ]
    mark = " ‡" * is_reading
    return f"- `{name}({', '.join(given)})`{mark}: {first_sentence(call.__doc__)}."


def reference():
    calls = (name for name in rsql.__all__ if name not in (*CLASSES, "RsqlError", "__version__"))
    parts = ["## `rsql`\n\n" + "\n".join(line(name, getattr(rsql, name)) for name in calls)]
    for kind in (getattr(rsql, name) for name in CLASSES):
        held = ", ".join(f"`{name}`" for name in entries(kind, "Attributes"))
        own = {name: each for name, each in members(kind).items() if callable(each)}
        stored = (
            {x.name for x in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else ()
        )
        lines = [line(x, own[x]) for x in own if x not in stored and x not in ("count", "index")]
        parts.append(
            "\n\n".join(
                filter(None, [f"## `{kind.__name__}`", f"It has {held}.", "\n".join(lines)])
            )
        )
    return "\n" + "\n\n".join(parts) + "\n"


def test_the_python_reference_is_that_of_the_docstrings():
    assert PAGE.read_text().partition(MARK)[2] == reference()


def test_the_manual_names_no_flag_that_is_gone_and_each_that_python_lacks():
    flags = {
        flag
        for each in command.commands.values()
        for option in each.params
        for flag in (*option.opts, *option.secondary_opts)
        if flag.startswith("--")
    }
    named = set(re.findall(r"--[a-z][a-z-]*", (ROOT / "docs" / "cli.md").read_text()))
    assert named - flags <= {"--help", "--version"}
    words = set(re.findall(r"\w+", PAGE.read_text() + (ROOT / "docs" / "inputs.md").read_text()))
    unsaid = {x for x in flags - named if x[2:].removeprefix("no-").replace("-", "_") not in words}
    assert unsaid == set()


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + reference())
