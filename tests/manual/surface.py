"""All that is public, as text. `make surface` writes it to surface.txt."""

import importlib
import inspect
import re
from pathlib import Path
from types import FunctionType, MethodType

import attrs
import click

from lossless_memory import Config, Memory
from lossless_memory.adapter import Scope
from lossless_memory.interfaces.cli.app import root

SNAPSHOT = Path(__file__).with_name("surface.txt")
MODULES = [
    "lossless_memory",
    "lossless_memory.backend",
    "lossless_memory.adapter",
    "lossless_memory.interfaces.hermes",
    "lossless_memory.interfaces.http",
    "lossless_memory.interfaces.langchain",
    "lossless_memory.interfaces.langgraph",
    "lossless_memory.interfaces.mcp",
    "lossless_memory.interfaces.openai_agents",
    "lossless_memory.interfaces.pydantic_ai",
    "lossless_memory.testing",
    "lossless_memory_duckdb",
    "lossless_memory_inmemory",
]


def exports(name):
    module = importlib.import_module(name)
    return {name: getattr(module, name) for name in sorted(module.__all__)}


def members(kind):
    """Return the public fields and properties that we gave a class, then its methods' calls."""
    fields = [field.name for field in attrs.fields(kind)] if attrs.has(kind) else []
    ours = [base for base in kind.__mro__ if base.__module__.startswith("lossless_memory")]
    names = [*fields, *getattr(kind, "_fields", ()), *sorted(n for b in ours for n in vars(b))]
    attributes, calls = [], []
    for name in dict.fromkeys(name for name in names if name[0] != "_" and name != "prefix"):
        if isinstance(getattr(kind, name, None), FunctionType | MethodType):
            takes_self = inspect.isfunction(inspect.getattr_static(kind, name))
            calls.append(name + signature(getattr(kind, name), skip=takes_self))
        else:
            attributes.append(name)
    return attributes, calls


def settings(section=Config, prefix=""):
    for field in attrs.fields(section):
        if attrs.has(field.type):
            yield from settings(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name


def tools():
    with Memory.open("memory://", embedder=None) as memory:
        schemas = memory.tools(forget=True).schemas("anthropic")
    return {tool["name"]: list(tool["input_schema"]["properties"]) for tool in schemas}


def signature(function, *, skip=0):
    """Leave out annotations, and defaults that are objects: both print differently by version."""

    def plain(parameter):
        simple = isinstance(parameter.default, type | str | int | float | tuple | None)
        default = parameter.default if simple else ...
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = list(inspect.signature(function).parameters.values())[skip:]
    written = str(inspect.Signature(list(map(plain, parameters))))
    return written.replace("Ellipsis", "...").replace("'", '"')


def outline(name, kind):
    bases = [base.__name__ for base in kind.__bases__ if base not in (object, Scope)]
    yield f"class {name}({', '.join(b for b in bases if b[0] != '_')})".removesuffix("()")
    attributes, calls = members(kind)
    yield from (f"    {line}" for line in [", ".join(attributes), *calls] if line)


def usage(command):
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            yield parameter.human_readable_name
        elif command is root or parameter.expose_value:
            yield "/".join([*parameter.opts, *parameter.secondary_opts])


def lines():
    for module in MODULES:
        yield f"\n# {module}"
        for name, thing in exports(module).items():
            # The other modules' classes have a host's methods, or those of `Store`.
            if module in MODULES[:2] and isinstance(thing, type):
                yield from outline(name, thing)
            elif module == "lossless_memory.adapter":
                yield name + signature(thing) if inspect.isfunction(thing) else name
            else:
                value = re.sub(" at 0x[0-9a-f]+", "", repr(thing))  # It differs in each run.
                yield name + signature(thing) if callable(thing) else f"{name} = {value}"
    yield "\n# Commands"
    yield from (" ".join([each.name, *usage(each)]) for each in (root, *root.commands.values()))
    yield "\n# Settings"
    yield from settings()
    yield "\n# Tools"
    yield from (f"{name}({', '.join(arguments)})" for name, arguments in tools().items())


def render():
    return "\n".join(lines()).lstrip() + "\n"


if __name__ == "__main__":
    SNAPSHOT.write_text(render(), encoding="utf-8")
