"""help() is a full reference: each public parameter, result and attribute is in its docstring."""

import dataclasses
import doctest
import inspect
import re

import pytest

import rsql
import rsql.sklearn
from rsql.api.integrations import Namespace

ESTIMATORS = [getattr(rsql.sklearn, name) for name in rsql.sklearn.__all__]
EXPORTED = [*(getattr(rsql, name) for name in rsql.__all__), *ESTIMATORS, Namespace]
CLASSES = [each for each in EXPORTED if inspect.isclass(each)]


def members(kind):
    """The public ones that rsql defines. scikit-learn adds its `set_*_request` to any class."""
    own = (base for base in kind.__mro__ if base.__module__.startswith("rsql"))
    names = {name for base in own for name in vars(base) if not re.match(r"_|set_.*_request", name)}
    return {name: getattr(kind, name) for name in sorted(names)}


def properties(kind):
    return {name: each for name, each in members(kind).items() if not callable(each)}


METHODS = [each for kind in CLASSES for each in members(kind).values() if callable(each)]
OWN_METHODS = dict.fromkeys(each for each in METHODS if each.__module__.startswith("rsql"))
FUNCTIONS = [*filter(inspect.isfunction, EXPORTED), *OWN_METHODS]


def name_of(value):
    return value.__qualname__


def entries(value, heading):
    """Each name in a section of a NumPy-style docstring, with its type and its description."""
    pattern = rf"^{heading}\n-+\n(.*?)(?:\n\n|\Z)"
    section = re.search(pattern, inspect.cleandoc(value.__doc__), re.DOTALL | re.MULTILINE)
    found = re.findall(r"^\**(\w+)(.*)((?:\n .*)*)", section[1] if section else "", re.MULTILINE)
    return {name: (kind, text) for name, kind, text in found}


@pytest.mark.parametrize("call", [*FUNCTIONS, *ESTIMATORS, rsql.RsqlError], ids=name_of)
def test_each_parameter_is_described_with_its_default(call):
    listed = entries(call, "Parameters")
    parameters = [p for p in inspect.signature(call).parameters.values() if p.name != "self"]
    assert list(listed) == [parameter.name for parameter in parameters]
    for parameter in parameters:
        kind, text = listed[parameter.name]
        assert text, parameter.name
        if parameter.default is None:
            assert kind.endswith(", optional"), parameter.name
        elif parameter.default is not parameter.empty:
            assert kind.endswith(f", default {parameter.default!r}".replace("'", '"')), kind


@pytest.mark.parametrize("call", FUNCTIONS, ids=name_of)
def test_each_result_is_described(call):
    gives_nothing = inspect.signature(call).return_annotation in (None, "None")
    assert bool(entries(call, "Returns")) != gives_nothing


@pytest.mark.parametrize("kind", CLASSES, ids=name_of)
def test_each_attribute_is_described(kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    stored = {field.name for field in fields if not field.name.startswith("_")}
    assert stored | set(properties(kind)) <= {
        *entries(kind, "Attributes"),
        *entries(kind, "Parameters"),
    }
    assert all(each.__doc__ for name, each in properties(kind).items() if name not in stored)


def test_the_examples_of_model_run():
    """pytest does not collect those of its methods, since the class names `rsql` as its module."""
    examples = doctest.DocTestFinder().find(rsql.Model, module=False, globs={})
    results = [doctest.DocTestRunner().run(each) for each in examples]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
