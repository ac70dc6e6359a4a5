"""The public names, their arguments and the command line.

`interface.txt` is the released interface, and is never edited: each of its lines must still hold. Names and optional
arguments may be added, so `interface-today.txt` pins the whole of it as it is today. `make pin` writes that again.
"""

import ast
import dataclasses
import inspect
import re
from pathlib import Path

import pytest
from pydantic import BaseModel

import squad_workbench as sw
from squad_workbench.cli.declaring import COMMANDS
from squad_workbench.cli.main import main
from squad_workbench.cli.parsing import app_for, arguments_of

RELEASED = Path(__file__).with_name("interface.txt").read_text("utf-8").splitlines()
TODAY = Path(__file__).with_name("interface-today.txt")
USAGES = {line.split()[1]: line for line in RELEASED if line.startswith("squad-workbench ")}
WIDGETS = ("Workbench", "Runs")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([parameter.replace(annotation=inspect.Parameter.empty) for parameter in parameters])


def public(name):
    """What a line's name stands for. A widget's own signature is hidden behind that of traitlets."""
    owner, _, member = name.partition(".")
    if member:
        return getattr(getattr(sw, owner), member)
    return getattr(sw, name).__init__ if name in WIDGETS else getattr(sw, name)


def is_method(member):
    return inspect.isfunction(member) or inspect.ismethod(member)


def released_signature(text):
    """Read a signature back from its text. A dataclass's factory has no text of its own."""
    namespace = {"factory": "<factory>"}
    exec(f"def released{text.replace('<factory>', 'factory')}: pass", namespace)
    return inspect.signature(namespace["released"])


def breaks(old, new):
    """The ways in which a call that suited the signature `old` fails with `new`, or means something else."""
    found, places = [], list(new.parameters)
    for place, was in enumerate(old.parameters.values()):
        now = new.parameters.get(was.name)
        if now is None:
            found.append(f"{was.name} is gone")
        elif now.kind not in (was.kind, now.POSITIONAL_OR_KEYWORD):
            found.append(f"{was.name} is passed in another way")
        elif was.kind < was.VAR_POSITIONAL and places.index(was.name) != place:
            found.append(f"{was.name} has moved")
        elif was.default is not was.empty and str(now.default) != str(was.default):
            found.append(f"{was.name} has another default")
    for now in new.parameters.values():
        collects = now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        if now.name not in old.parameters and now.default is now.empty and not collects:
            found.append(f"{now.name} is new and required")
    return found


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        ("(a, b=1, d=0, *, c=2, e=3, **more)", False),
        ("(a, b=1, c=2)", False),
        ("(a, *, c=2)", True),
        ("(a, *, b=1, c=2)", True),
        ("(a, d=0, b=1, *, c=2)", True),
        ("(a, b=1, *, c=3)", True),
        ("(a, b=1, *, c=2, e)", True),
        ("(a, /, b=1, *, c=2)", True),
    ],
)
def test_a_breaking_change_is_told_from_an_addition(new, broken):
    assert bool(breaks(released_signature("(a, b=1, *, c=2)"), released_signature(new))) == broken


@pytest.mark.parametrize("line", [line for line in RELEASED if line not in USAGES.values()])
def test_a_released_python_line_still_holds(line):
    name, rest = re.fullmatch(r"([\w.]+)(.*)", line).groups()
    if name == "presets":
        assert set(rest.split()[1:]) <= set(sw.presets().index)
    elif name.startswith("Settings."):
        assert sw.Settings.model_fields[name.split(".")[1]].default == ast.literal_eval(rest.removeprefix(" = "))
    elif rest.startswith(":"):
        assert rest.removeprefix(": ") in [base.__name__ for base in public(name).__mro__]
    elif rest:
        assert not breaks(released_signature(rest), signature(public(name)))
    else:
        assert not is_method(public(name))


# Each released command with every one of its options, and what the Python functions must be called with.
COLUMN = {"--column question=Frage": {"columns": {"question": "Frage"}}}
OUT = {"--out new": {"out": "new"}, "--overwrite": {"overwrite": True}}
SHARED, TUNE = {"--shared": {"shared": True}}, {"--tune": {"tune": True}}
THRESHOLD = {"--threshold -4": {"threshold": -4.0}}
IMPORT = {
    "--abstention none --abstention -": {"abstentions": ["none", "-"]},
    "--id-field null": {"id_field": "null"},
    "--answer-field [1]": {"answer_field": "[1]"},
}
TWO_SETS = {"--train q": {"train": "q"}, "--dev d": {"dev": "d"}, **COLUMN}
ONE_RUN = {"q a": {"questions": "q", "run": "a"}, **COLUMN}
MEANINGS = {
    "demo": OUT,
    "lab": {
        "q a b": {"data": "q", "runs": ["a", "b"]},
        "--port 9": {"port": 9},
        "--no-browser": {"browser": False},
        **COLUMN,
    },
    "check": {"q": {"questions": "q"}, "--against d": {"against": "d"}, **COLUMN},
    "predict": {
        "m q": {"model": "m", "questions": "q"},
        "--precision int8 --device cuda:1": {"precision": "int8", "device": "cuda:1"},
        "--compile --resume --head h.py:H": {"compile": True, "head": "h.py:H"},
        "--max-length 9 --overlap 8 --n-best 5": {"max_length": 9, "overlap": 8, "n_best": 5},
        "--max-question-tokens 7 --max-answer-tokens 6": {"max_question_tokens": 7, "max_answer_tokens": 6},
        "--member x=1=a --member y=b": {"members": {"x=1": "a", "y": "b"}},
        **COLUMN,
        **OUT,
    },
    "evaluate": ONE_RUN | THRESHOLD | IMPORT,
    "export": {"a": {"run": "a"}, "--format null-odds": {"format": "null-odds"}, **OUT},
    "train": {
        "bert": {"preset": "bert"},
        "-p seed -1 -p dropout None -p seed 2": {"seed": "2", "dropout": "None"},
        "--resume": {"resume": True},
        **TWO_SETS,
        **OUT,
    },
    "sweep": {"p.yaml": {"plan": "p.yaml"}, "--out new": {"out": "new"}, **TWO_SETS},
    "augment": {
        "q --rate 0.5 --seed 3": {"questions": "q", "rate": 0.5, "seed": 3},
        "--change-answers --wordnet null": {"change_answers": True, "wordnet": "null"},
        **COLUMN,
        **OUT,
    },
    "threshold": {
        "--metric exact --min-precision 0.9 --right 0.5": {"metric": "exact", "min_precision": 0.9, "right": 0.5},
        **ONE_RUN,
        **OUT,
    },
    "verify": {
        "q a b": {"questions": "q", "run": "a", "classifier": "b"},
        "--no-answer 0.9 --has-answer 0.1 --blend": {"no_answer": 0.9, "has_answer": 0.1, "blend": True},
        **COLUMN | OUT | TUNE | SHARED,
    },
    "rerank": {
        "--tagger none --tagger hf:x --rule +0.2": {"tagger": ["none", "hf:x"], "rule": "+0.2"},
        "--misc --literal --keep-abstention": {"misc": True, "literal": True, "keep_abstention": True},
        **ONE_RUN | OUT | TUNE,
    },
    "ensemble": {
        "--weights 1,0.5 q a b": {"weights": [1.0, 0.5], "questions": "q", "runs": ["a", "b"]},
        "--merge offsets --select expected-f1": {"merge": "offsets", "select": "expected-f1"},
        **COLUMN | OUT | TUNE | SHARED,
    },
    "errors": ONE_RUN | THRESHOLD | IMPORT,
    "compare": {
        "q a b --held-out": {"questions": "q", "a": ["a"], "b": ["b"], "held_out": True},
        **COLUMN | SHARED | IMPORT,
    },
    "report": {"q a b": {"questions": "q", "runs": ["a", "b"]}, **COLUMN | OUT | SHARED | IMPORT},
}


class CalledError(Exception):
    """The command has reached its Python function."""


def plain(value):
    """Runs by their names, and any sequence as a list."""
    if isinstance(value, sw.Predictions):
        return value.name
    if isinstance(value, dict) and value and all(isinstance(run, sw.Predictions) for run in value.values()):
        return list(value)
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


@pytest.fixture
def called_with(monkeypatch):
    """Run a command line as far as its Python function. Gives the arguments of that, and of the loaders."""
    seen, run = {}, sw.load_predictions({"0": "wax"})

    def load_questions(source, **options):
        seen.update(options)
        return source

    def load_predictions(source, **options):
        seen.update(options)
        return run.renamed(source)

    def called_with(name, words):
        real = inspect.signature(getattr(sw, name))

        def function(*arguments, **options):
            seen.update(options, **real.bind(*arguments, **options).arguments)
            raise CalledError

        seen.clear()
        with monkeypatch.context() as patch, pytest.raises(CalledError):
            patch.setattr(sw, name, function)
            main([name, *words])
        return {key: plain(value) for key, value in seen.items()}

    monkeypatch.setattr(sw, "load_questions", load_questions)
    monkeypatch.setattr(sw, "load_predictions", load_predictions)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # lab sets a handler.
    monkeypatch.setattr("squad_workbench.cli.main.plain_warnings", lambda: None)
    return called_with


@pytest.mark.parametrize("name", USAGES)
def test_a_released_command_still_means_the_same(name, called_with):
    words = [*" ".join(MEANINGS[name]).split(), "--json"]
    assert set(re.findall(r"(?<=[ \[])--?[a-z-]+", USAGES[name])) <= set(words), "an option is left untried"
    expected = {key: value for meaning in MEANINGS[name].values() for key, value in meaning.items()}
    seen = called_with(name, words)
    assert {key: seen.get(key) for key in expected} == expected
    for flag, choices in re.findall(r"(--[a-z-]+) \{(.*?)\}", USAGES[name]):
        for choice in choices.split(","):
            assert called_with(name, [*words, flag, choice])[flag[2:]] == choice
        assert main([name, *words, flag, "other"]) == 2


@pytest.mark.parametrize("name", USAGES)
def test_a_released_command_needs_what_it_needed_and_no_more(name, called_with):
    required = re.findall(r"(--\S+ )?(\S+)", re.sub(r"\[.*?\]", "", USAGES[name]).split(name, 1)[1])
    parts = [[*flag.split(), "bert"] for flag, _ in required]
    called_with(name, [word for part in parts for word in part])
    for left_out in parts:
        assert main([name, *(word for part in parts if part is not left_out for word in part)]) == 2


def python_lines():
    for name in sorted(sw.__all__):
        item = getattr(sw, name)
        if not inspect.isclass(item):
            yield f"{name}{signature(item)}"
        elif issubclass(item, BaseModel):
            yield from (f"{name}.{key} = {field.default!r}" for key, field in item.model_fields.items())
        elif issubclass(item, Exception):
            yield f"{name}: {item.__base__.__name__}"
        else:
            yield name if name == "Reader" else f"{name}{signature(public(name))}"
            yield from member_lines(name, item)


def member_lines(name, item):
    fields = [field.name for field in dataclasses.fields(item)] if dataclasses.is_dataclass(item) else []
    for key in sorted(vars(item)):
        if not key.startswith("_") and key not in fields:
            member = getattr(item, key)
            yield f"{name}.{key}{signature(member) if is_method(member) else ''}"


def command_lines():
    for name in sorted(COMMANDS):
        words = []
        for argument in arguments_of(app_for(name), name):
            word = "|".join(argument.names)
            if choices := argument.get_choices():
                word += f" {{{','.join(choices)}}}"
            words.append(word if argument.required else f"[{word}]")
        yield f"squad-workbench {name} {' '.join(words)}"


def interface_today():
    return [*python_lines(), *command_lines(), f"presets: {' '.join(sw.presets().index)}"]


def test_the_public_interface_is_the_pinned_one():
    assert interface_today() == TODAY.read_text("utf-8").splitlines(), "If the change is meant, run make pin."


if __name__ == "__main__":
    TODAY.write_text("\n".join(interface_today()) + "\n", "utf-8")
