"""Every public name explains itself: its arguments, their types, what it returns, and an example that runs."""

import ast
import doctest
import inspect
import re
import tempfile
from functools import reduce

import pytest
from public import entries

import squad_workbench as sw


def for_each(*kinds):
    chosen = [entry for entry in entries() if not kinds or entry.kind in kinds]
    return pytest.mark.parametrize("entry", chosen, ids=lambda entry: entry.name)


def examples_of(entry):
    docstring = inspect.cleandoc(entry.item.__doc__ or "")
    section = docstring.partition("\nExamples\n--------\n")[2]
    return doctest.DocTestParser().get_doctest(section, {"sw": sw}, entry.name, None, 0)


def is_vague(annotation):
    """Missing, or `Any` on its own or in a union. `dict[str, Any]` still says what to pass."""
    while re.search(r"\[[^][]*\]", annotation):
        annotation = re.sub(r"\[[^][]*\]", "", annotation)
    return any(part.strip() in ("", "Any", "typing.Any", "object") for part in annotation.split("|"))


@pytest.mark.parametrize(
    ("annotation", "vague"),
    [("", True), ("Any", True), ("list[str] | Any", True), ("AnyReader", False), ("dict[str, list[Any] | Any]", False)],
)
def test_a_vague_type_is_told_from_a_named_one(annotation, vague):
    assert is_vague(annotation) == vague


@for_each()
def test_it_opens_with_a_sentence(entry):
    assert entry.summary.endswith(".")


@for_each("function", "class", "method")
def test_the_documented_arguments_are_the_real_ones(entry):
    assert [argument.name for argument in entry.arguments if not argument.description.strip()] == []
    listed = [parameter.arg_name for parameter in entry.docstring.params if parameter.args[0] == "param"]
    documented = {name.strip(" *\\") for names in listed for name in names.split(",")}
    assert documented - {argument.name.strip("*") for argument in entry.arguments} == set()


@for_each("function", "class", "method")
def test_every_argument_has_a_named_type(entry):
    assert [argument.name for argument in entry.arguments if is_vague(argument.annotation)] == []


@for_each("function", "method", "property")
def test_it_says_what_it_returns(entry):
    assert not is_vague(entry.returns)
    if entry.returns != "None" and entry.kind != "property":  # A property's summary says it.
        assert entry.docstring.returns and entry.docstring.returns.description


@for_each("function", "class", "method", "exception")
@pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
def test_its_example_runs(entry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    examples, report = examples_of(entry), []
    assert examples.examples, "It has no Examples section."
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(examples, out=report.append).failed, "".join(report)


def skipped_calls():
    """The calls of public names in examples that need a download, a server or hours of training."""
    for entry in entries():
        skipped = [example for example in examples_of(entry).examples if example.options.get(doctest.SKIP)]
        for node in ast.walk(ast.parse("".join(example.source for example in skipped))):
            if isinstance(node, ast.Call) and re.fullmatch(r"sw(\.\w+)+", ast.unparse(node.func)):
                yield node


@pytest.mark.parametrize("call", list(skipped_calls()), ids=lambda call: ast.unparse(call.func))
def test_an_example_that_is_skipped_still_fits_the_signature(call):
    function = reduce(getattr, ast.unparse(call.func).split(".")[1:], sw)
    inspect.signature(function).bind(*call.args, **{keyword.arg: keyword.value for keyword in call.keywords})
