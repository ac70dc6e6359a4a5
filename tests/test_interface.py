"""The public names, their arguments and the command line, as `interface.txt` pins them.

A line there may gain an optional argument, and new lines may be added. Any other change breaks users' programs.
"""

import dataclasses
import inspect
from pathlib import Path

import squad_workbench as sw
from squad_workbench.cli.arguments import parser


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=inspect.Parameter.empty) for parameter in parameters]))


def python_lines():
    for name in sorted(sw.__all__):
        if name == "Settings":
            yield from (f"Settings.{key} = {field.default!r}" for key, field in sw.Settings.model_fields.items())
        elif inspect.isclass(item := getattr(sw, name)) and issubclass(item, Exception):
            yield f"{name}: {item.__base__.__name__}"
        else:
            yield name if name == "Reader" else f"{name}{signature(item.__init__ if name in WIDGETS else item)}"
            for key in sorted(vars(item)) if inspect.isclass(item) else ():
                fields = [field.name for field in dataclasses.fields(item)] if dataclasses.is_dataclass(item) else []
                if not key.startswith("_") and key not in fields:
                    member = getattr(item, key)
                    is_method = inspect.isfunction(member) or inspect.ismethod(member)
                    yield f"{name}.{key}{signature(member) if is_method else ''}"


WIDGETS = ("Workbench", "Runs")


def command_lines():
    for name, command in parser()._subparsers._group_actions[0].choices.items():
        yield f"squad-workbench {' '.join(command.format_usage().split()[2:])}".replace(f"{name} [-h]", name)
    yield f"presets: {' '.join(sw.presets().index)}"


def test_the_public_interface_is_the_pinned_one():
    pinned = Path(__file__).with_name("interface.txt").read_text("utf-8").splitlines()
    assert [*python_lines(), *command_lines()] == pinned
