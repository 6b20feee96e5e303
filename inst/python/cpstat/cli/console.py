"""What a command shows while it runs: progress, warnings and errors, all on stderr."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from tqdm import tqdm

from cpstat.cli.options import REPORTS, Given
from cpstat.report.text import listed
from cpstat.warning import CopiesWarning, CpstatWarning, MissingCodeWarning


class BadInput(click.ClickException):
    exit_code = 2


class Console:
    def __init__(self, bar: tqdm) -> None:
        self._bar = bar
        self._seen: set[str] = set()
        self.warnings: list[str] = []

    def show(self, description: str) -> None:
        self._bar.set_description_str(description)

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        self.show(description)
        yield
        self._bar.update()

    def say(self, line: str) -> None:
        self._bar.write(line, file=sys.stderr)

    def show_warning(self, message: Warning | str, category: type[Warning], *_: Any) -> None:
        text = " ".join(str(message).split())
        if text not in self._seen:
            self._seen.add(text)
            self.say(f"Warning: {text}")
            if issubclass(category, CpstatWarning):
                # The text itself, since str() would forget which values it quotes.
                self.warnings.append(message.args[0] if isinstance(message, Warning) else message)


def print_result(text: str) -> None:
    """Escape what stdout cannot encode, as Python does for stderr, so no name causes a crash."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def print_written(result: object, given: Given) -> None:
    if not given["quiet"]:
        paths = [str(given[name]) for name in (*REPORTS, "figures") if given.get(name)]
        print_result(f"{result}\n\nWrote {listed(paths, len(paths))}.")


@contextmanager
def open_console(steps: int, *, quiet: bool, ask_about_copies: bool = False) -> Iterator[Console]:
    """Within it, warnings are plain lines and bad input ends the command with status 2."""
    layout = "{desc:<12} {bar:24} {n}/{total} steps, {elapsed}"
    try:
        with (
            tqdm(total=steps, disable=quiet, leave=False, bar_format=layout) as bar,
            warnings.catch_warnings(action="always", category=CpstatWarning),
        ):
            console = Console(bar)
            warnings.showwarning = console.show_warning  # type: ignore[assignment]
            # The command looks for such codes itself, and names its own options.
            warnings.simplefilter("ignore", MissingCodeWarning)
            warnings.simplefilter("error" if ask_about_copies else "ignore", CopiesWarning)
            yield console
    except CopiesWarning as warning:
        raise BadInput(
            f"{warning.finding} Are the copies repeats of one record? If so, pass --copies repeats "
            "to keep one of each. If they are separate observations, pass --copies separate."
        ) from warning
    except (ValueError, TypeError, OSError, ImportError) as error:
        raise BadInput(str(error)) from error
    except MemoryError as error:
        raise BadInput("Out of memory. Use a sample of the rows, or fewer --trees.") from error
    except KeyboardInterrupt:
        # click would exit with 1, which pipelines read as a failed audit.
        raise click.exceptions.Exit(130) from None
