"""Write the site's Reference, `nbs/reference/`, from the docstrings. `make docs` runs this."""

import ast
import inspect
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from public import Argument, Entry, definition, entries
from site_pages import TOPICS, home_of, reference_link
from source_index import source_index

from squad_workbench.cli.main import COMMANDS, make_app

FOLDER = Path(__file__).parents[1] / "nbs" / "reference"
TYPE_NOTES = {
    "PathLike": "A path, as text or as a `Path`.",
    "QuestionsLike": "Anything that `load_questions` reads: a file, a hub name with its split, a table, or `'sample'`.",
    "RunLike": "Anything that `load_predictions` reads: a run's folder, a file, a table, or a dict of answers by id.",
    "RunsLike": "One run, a list of runs, or a dict of runs by name.",
    "ReaderLike": "A reader, or anything that `Reader.load` loads: a hub name, a model's folder or a run.",
    "Members": "For a recipe, the predictions or the reader of each member that it cannot run itself, by name.",
    "Perturbation": "A function that rewrites a question, or gives `None` where it doesn't apply.",
    "SettingValue": "The value of one of the `Settings`, or that value as text.",
    "Rule": "A function of a `Question`, a column's name, or a pandas expression over the columns of `outcomes`.",
}


def page(title: str, *blocks: str) -> str:
    return "\n\n".join([f"---\ntitle: {title}\n---", *filter(None, blocks)]) + "\n"


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def escaped(text: str) -> str:
    """Text that Markdown would otherwise read as markup."""
    return re.sub(r"([\\`*_\[\]<>|@$~^\"'-])", r"\\\1", text)


def aliases() -> dict[str, ast.AST]:
    """The named types in public signatures, and those that they are made of, with what they stand for."""
    found: dict[str, ast.AST] = {}
    pending = [
        (annotation, entry.item.__module__.partition(".")[2])
        for entry in entries()
        for annotation in [entry.returns, *(argument.annotation for argument in entry.arguments)]
    ]
    for annotation, module in pending:
        for name in re.findall(r"(?<![\w.'])[A-Z]\w*[a-z]\w*", annotation):
            meaning = definition(name, module)
            if name not in found and meaning and isinstance(meaning[0], ast.BinOp | ast.Subscript):
                found[name] = meaning[0]
                pending.append((ast.unparse(meaning[0]), meaning[1]))
    return dict(sorted(found.items()))


class Writer:
    """Markdown for entries, with a link wherever one names another."""

    def __init__(self) -> None:
        self.aliases = aliases()
        self.types = {name: f"types.md#{name}" for name in self.aliases}
        self.links = {entry.name: reference_link(entry.name) for entry in entries()}
        self.types |= {entry.name: self.links[entry.name] for entry in entries() if entry.kind == "class"}

    def type(self, annotation: str) -> str:
        pieces = re.split(r"([\w.]+)", annotation)
        linked = [f"[{piece}]({self.types[piece]})" if piece in self.types else escaped(piece) for piece in pieces]
        return f"[{''.join(linked)}]{{.type}}"

    def prose(self, text: str | None) -> str:
        """A lone word such as `threshold` is more often an argument or a column, so it is linked only after `sw.`."""

        def link(code: re.Match[str]) -> str:
            name = code[1].removeprefix("sw.")
            is_unmistakable = name != code[1] or re.search(r"[A-Z_]", name)
            return f"[{code[0]}]({self.links[name]})" if name in self.links and is_unmistakable else code[0]

        return re.sub(r"`([^`]+)`", link, text or "")

    def argument(self, argument: Argument) -> str:
        default = f" = `{argument.default}`" if argument.default not in (None, "<factory>") else ""
        term = f"**`{argument.name}`** {self.type(argument.annotation)}{default}"
        return f"{term}\n:   {self.prose(one_line(argument.description))}"

    def sections(self, entry: Entry) -> Iterator[str]:
        docstring = entry.docstring
        yield self.prose(inspect.cleandoc(re.split(r"\n *\w[\w ]*\n *-{3,}\n", entry.item.__doc__ or "")[0]))
        if entry.arguments:
            yield from ["[Parameters]{.part}", *map(self.argument, entry.arguments)]
        taken = {argument.name for argument in entry.arguments}
        if attributes := [p for p in docstring.params if p.args[0] == "attribute" and p.arg_name not in taken]:
            yield "[Attributes]{.part}"
            yield from (f"**`{p.arg_name}`**\n:   {self.prose(one_line(p.description))}" for p in attributes)
        if docstring.returns:
            yield "[Returns]{.part}"
            yield f"{self.type(entry.returns)}\n:   {self.prose(one_line(docstring.returns.description))}"
        if docstring.raises:
            yield "[Raises]{.part}"
            yield from (f"{self.prose(f'`{r.type_name}`')}\n:   {one_line(r.description)}" for r in docstring.raises)
        for section in docstring.meta:
            if section.args[0] in ("notes", "see_also", "warnings"):
                yield self.prose(section.description)
        yield from examples(entry)

    def entry(self, entry: Entry) -> str:
        level = "###" if "." in entry.name else "##"
        heading = f"{level} {escaped(entry.name)} {{#{entry.name}}}"
        owner = entry.name.partition(".")[0]
        source = f"[[Source](../api/{home_of(owner).replace('.', '/')}.ipynb#{owner})]{{.source}}"
        return "\n\n".join(filter(None, [heading, source, self.call(entry), *self.sections(entry)]))

    def call(self, entry: Entry) -> str:
        if entry.kind == "property":
            return f"A property: {self.type(entry.returns)}"
        if entry.kind == "exception":
            return f"A kind of `{entry.item.__base__.__name__}`."
        if entry.kind == "class" and not 0 < len(entry.arguments) <= 20:
            return ""
        return f"```python\n{signature(entry)}\n```"


def signature(entry: Entry) -> str:
    """The call without its types, which the list of parameters gives."""
    words: list[str] = []
    for argument, following in zip(entry.arguments, [*entry.arguments[1:], None], strict=False):
        if argument.kind is inspect.Parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        words.append(argument.name if argument.default is None else f"{argument.name}={argument.default}")
        if argument.kind is inspect.Parameter.POSITIONAL_ONLY and (not following or following.kind != argument.kind):
            words.append("/")
    return f"{'' if entry.kind == 'method' else 'sw.'}{entry.name}({', '.join(words)})".replace("<factory>", "...")


def examples(entry: Entry) -> Iterator[str]:
    """Examples without their prompts, and their output as comments, so that the copy button gives code that runs."""
    _, *section = re.split(r"^Examples\n-+\n", inspect.cleandoc(entry.item.__doc__ or ""), flags=re.MULTILINE)
    if not section:
        return
    yield "[Examples]{.part}"
    for paragraph in section[0].split("\n\n"):
        prose, prompt, code = paragraph.partition(">>> ")
        yield prose.strip()
        if prompt:
            lines = [re.sub(r" *# doctest:.*", "", line) for line in (prompt + code).splitlines()]
            lines = [line[4:] if line.startswith((">>>", "... ")) else f"# {line}" for line in lines]
            yield "\n".join(["```python", *lines, "```"])


def option_row(argument: Any) -> str:
    name, default = " / ".join(argument.names), argument.field_info.default
    notes = [escaped(one_line(argument.parameter.help))]
    if choices := argument.get_choices():
        notes.append(f"One of {', '.join(f'`{choice}`' for choice in choices)}.")
    if default and isinstance(default, str | int | float):
        notes.append(f"By default `{default}`.")
    if argument.required and name.startswith("-"):
        notes.append("Required.")
    value = argument.parameter.metavar or ("VALUE" if name.startswith("-") and not argument.is_flag() else "")
    return f"**`{name} {value}".strip() + f"`**\n:   {' '.join(notes)}"


def commands_page() -> str:
    blocks = ["This is what each command's `--help` says. [The command line](../guides/commands.md) introduces them."]
    app = make_app()
    for name, command in COMMANDS.items():
        summary = (command.__doc__ or "").splitlines()[0]
        blocks += [
            f"## squad-workbench {name} {{#{name}}}",
            f"{summary} In Python: [`sw.{name}`]({reference_link(name)}).",
        ]
        arguments = app[name].assemble_argument_collection(
            default_parameter=app.default_parameter, parse_docstring=True
        )
        blocks += [option_row(argument) for argument in arguments if argument.show]
    return page("Every command's options", *blocks)


def pages() -> dict[str, str]:
    writer, found = Writer(), {}
    index = [
        "Everything that `import squad_workbench as sw` offers. The examples assume that import, and most of them run "
        "on the embedded sample. See also the [named types](types.md) and the [commands](commands.md)."
    ]
    for file, topic in TOPICS.items():
        listed = [entry for entry in entries() if writer.links[entry.name].startswith(f"{file}.md")]
        found[file] = page(topic.title, *map(writer.entry, listed))
        rows = [f"| [`{e.name}`]({writer.links[e.name]}) | {e.summary} |" for e in listed if "." not in e.name]
        index += [
            f"## [{topic.title}]({file}.md)",
            "\n".join(["| | |", "|-|-|", *rows, "", ': {tbl-colwidths="[20,80]"}']),
        ]
    types = [
        f"## {name} {{#{name}}}\n\n{writer.prose(TYPE_NOTES.get(name))}\n\n{writer.type(ast.unparse(meaning))}"
        for name, meaning in writer.aliases.items()
    ]
    introduction = "These names stand for several types at once. They appear in signatures, and need not be imported."
    found |= {"types": page("Named types", introduction, *types), "commands": commands_page()}
    return {"index": page("Reference", *index), **found, "source": page("Annotated source", *source_index())}


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    for file, text in pages().items():
        (FOLDER / f"{file}.md").write_text(text, "utf-8")
