"""The root command, the options that all commands share, and how a run ends."""

import atexit
import gc
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import click

from lossless_memory.errors import LosslessMemoryError
from lossless_memory.interfaces.cli import terminal
from lossless_memory.interfaces.cli.session import Session

_INTERRUPTED = 130
_SECTIONS: dict[str, list[str]] = {}
_ARGUMENT = re.compile(r"(?<= )(\w+)=(?:True|(?=[,. ])|(?=(\d)))")


def _shared_options() -> list[click.Parameter]:
    def keep(context: click.Context, option: click.Parameter, value: object) -> None:
        if value not in (None, False, ()):
            setattr(context.ensure_object(Session), str(option.name), value)

    def shared(name: str, help: str, **more: Any) -> click.Option:
        return click.Option([name], help=help, callback=keep, expose_value=False, **more)

    return [
        shared("--url", "The store: a file, postgresql://, lancedb:// or s3://.", metavar="URL"),
        shared("--config", "A TOML file of settings.", metavar="FILE"),
        shared("--scope", "Whose memory: a user, an agent or a project.", metavar="NAME"),
        shared("--reads", "Also search this scope. Repeatable.", metavar="NAME", multiple=True),
        shared("--project", "The coding agents' memory of this folder's project.", metavar="DIR"),
        shared("--json", "Print the result as JSON.", is_flag=True),
    ]


class _Root(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, names in _SECTIONS.items():
            summaries = [self.commands[name].get_short_help_str(80) for name in names]
            with formatter.section(title):
                padded = (name.ljust(width) for name in names)
                formatter.write_dl(list(zip(padded, summaries, strict=True)))


class _Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LosslessMemoryError as error:
            message = " ".join([str(error), *getattr(error, "__notes__", ())])
            raise click.ClickException(_ARGUMENT.sub(self._as_option, message)) from error

    def _as_option(self, found: re.Match[str]) -> str:
        """Spell the remedy that the library names, `budget=146`, as `--budget 146`."""
        for option in self.params:
            if option.name == found[1] and isinstance(option, click.Option):
                return f"{option.opts[-1]} " if found[2] else option.opts[-1]
        return found[0]


@click.group(
    "lossless-memory",
    cls=_Root,
    params=_shared_options(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="lossless-memory", message="%(prog)s %(version)s")
def root() -> None:
    """Keep every message, fit any budget, and recall the original.

    \b
      export LOSSLESS_MEMORY_URL=agent.duckdb
      lossless-memory import chat.jsonl
      lossless-memory recall "where does she live?"
    """


def command(
    section: str, name: str | None = None
) -> Callable[[Callable[..., None]], click.Command]:
    """Add a command, which takes the `Session` first, to a section of the help."""

    def add(function: Callable[..., None]) -> click.Command:
        callback = click.make_pass_decorator(Session, ensure=True)(function)
        made = root.command(name, cls=_Command)(callback)
        made.params.extend(_shared_options())
        _SECTIONS.setdefault(section, []).append(str(made.name))
        return made

    return add


class _WarningPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info and record.exc_info[1]
        terminal.warn(record.getMessage() + (f" ({cause!r})" if cause else ""))


def main(args: Sequence[str] | None = None) -> NoReturn:
    """Run the command line, and exit."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")  # Not every terminal speaks UTF-8.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # They would garble our own.
    logger, handler = logging.getLogger("lossless_memory"), _WarningPrinter(logging.WARNING)
    logger.addHandler(handler)
    if args is None:  # The process is ours, and short: looking for cycles is a tenth of its time.
        gc.freeze()
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # We multiply nothing with BLAS, and its threads would spin for a fifth of a command's CPU.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        sys.exit(_run(args))
    finally:
        logger.removeHandler(handler)


def _run(args: Sequence[str] | None) -> int:
    try:
        return root.main(args, root.name, standalone_mode=False) or 0
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        if error.ctx and error.ctx.command.name == "hook":  # Hosts read the usual 2 as "block".
            terminal.error(error.format_message())
            return 1
        path = error.ctx.command_path if error.ctx else root.name
        terminal.error(error.format_message())
        terminal.hint(f"See `{path} --help`.")
        return error.exit_code
    except (click.ClickException, OSError) as error:
        terminal.error(str(error))
    except Exception as error:
        if os.environ.get("LOSSLESS_MEMORY_TRACEBACK"):
            raise
        terminal.error(
            f"Unexpected {type(error).__name__}: {error}. Please report it, with the output of "
            "the same command under LOSSLESS_MEMORY_TRACEBACK=1."
        )
    return 1
