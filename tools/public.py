"""Every public function, class, method and property, with its arguments as the source spells them.

The Reference is written from these entries, and `tests/test_docstrings.py` checks that they are complete.
"""

import ast
import dataclasses
import inspect
import textwrap
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from docstring_parser import Docstring, numpydoc
from pydantic import BaseModel

import squad_workbench as sw

_MADE_BY_METHODS = {"Reader"}  # Its constructor is internal.


class Argument(NamedTuple):
    name: str  # With its stars, as in `**options`.
    annotation: str
    default: str | None
    description: str
    kind: inspect._ParameterKind


class Entry(NamedTuple):
    name: str  # Such as `evaluate` or `Reader.load`.
    kind: Literal["function", "class", "exception", "method", "property"]
    item: Any
    arguments: list[Argument]
    returns: str  # The annotation.

    @property
    def docstring(self) -> Docstring:
        return numpydoc.parse(self.item.__doc__ or "")

    @property
    def summary(self) -> str:
        return " ".join(inspect.cleandoc(self.item.__doc__ or "").split("\n\n")[0].split())


@cache
def _statements(module: str) -> list[ast.stmt]:
    path = Path(sw.__file__).parent / (f"{module.replace('.', '/')}.py" if module else "__init__.pyi")
    tree = ast.parse(path.read_text("utf-8"))
    return [inner for outer in tree.body for inner in (outer.body if isinstance(outer, ast.If) else [outer])]


def definition(name: str, module: str = "") -> tuple[ast.AST, str] | None:
    """What `name` stands for in `module`, and the module that defines it. None for a library's name."""
    for statement in _statements(module):
        match statement:
            case ast.FunctionDef() | ast.ClassDef() if statement.name == name:
                return statement, module
            case ast.Assign(targets=[ast.Name(id=target)], value=value) if target == name:
                return value, module
            case ast.ImportFrom(module=str(home), names=names) if any(imported.name == name for imported in names):
                if statement.level:
                    return definition(name, ".".join([*module.split(".")[: -statement.level], home]))
                return definition(name, home.partition(".")[2]) if home.startswith("squad_workbench.") else None
    return None


def _source(item: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(item))).body[0]


def _text(annotation: ast.expr | None) -> str:
    """At run time an alias such as `RunLike` is a long union, so annotations are read from the source."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return annotation.value
    return ast.unparse(annotation) if annotation else ""


def _descriptions(item: Any) -> dict[str, str]:
    entries = numpydoc.parse(item.__doc__ or "").params
    return {name.strip(" *\\"): entry.description or "" for entry in entries for name in entry.arg_name.split(",")}


def _own_classes(item: type) -> list[type]:
    return [base for base in item.__mro__ if base.__module__.startswith("squad_workbench")]


def _annotations(item: Any) -> dict[str, str]:
    """Of a function's arguments, or of a class's fields."""
    if not inspect.isclass(item):
        arguments = [node for node in ast.walk(_source(item).args) if isinstance(node, ast.arg)]
        return {argument.arg: _text(argument.annotation) for argument in arguments}
    body = [node for base in reversed(_own_classes(item)) for node in _source(base).body]
    return {ast.unparse(node.target): _text(node.annotation) for node in body if isinstance(node, ast.AnnAssign)}


def _arguments(called: Any, documented: Any) -> Iterator[Argument]:
    annotations, descriptions = _annotations(called), _descriptions(documented)
    for name, parameter in inspect.signature(called).parameters.items():
        if name not in ("self", "cls"):
            stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")  # type: ignore[call-overload]
            default = None if parameter.default is parameter.empty else repr(parameter.default)
            yield Argument(stars + name, annotations[name], default, descriptions.get(name, ""), parameter.kind)


def _constructor_arguments(item: type) -> list[Argument]:
    if item.__name__ in _MADE_BY_METHODS:
        return []
    if issubclass(item, BaseModel):
        annotations, kind = _annotations(item), inspect.Parameter.KEYWORD_ONLY
        fields = item.model_fields.items()
        return [Argument(name, annotations[name], repr(f.default), f.description or "", kind) for name, f in fields]
    is_record = dataclasses.is_dataclass(item) or issubclass(item, tuple)
    return list(_arguments(item if is_record else item.__init__, item))


def _members(name: str, item: type) -> Iterator[Entry]:
    if issubclass(item, BaseModel):  # Only its fields are public.
        return
    members = {key: member for base in reversed(_own_classes(item)) for key, member in vars(base).items()}
    for key, member in members.items():
        if key.startswith("_"):
            continue
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            yield Entry(f"{name}.{key}", "property", getter, [], _text(_source(getter).returns))
        elif inspect.isfunction(function := inspect.unwrap(getattr(member, "__func__", member))):
            arguments = list(_arguments(function, function))
            yield Entry(f"{name}.{key}", "method", function, arguments, _text(_source(function).returns))


@cache
def entries() -> list[Entry]:
    found = []
    for name in sorted(sw.__all__, key=str.lower):  # type: ignore[attr-defined]
        item = getattr(sw, name)
        if not inspect.isclass(item):
            found.append(Entry(name, "function", item, list(_arguments(item, item)), _text(_source(item).returns)))
        elif issubclass(item, Exception):
            found.append(Entry(name, "exception", item, [], ""))
        else:
            found += [Entry(name, "class", item, _constructor_arguments(item), ""), *_members(name, item)]
    return found
