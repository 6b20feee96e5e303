"""What a command shows while it runs: progress, warnings and errors, all on stderr."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from tqdm import tqdm

import cpstat


class BadInput(click.ClickException):
    exit_code = 2


class Console:
    def __init__(self, bar: tqdm) -> None:
        self._bar = bar
        self._seen: set[str] = set()
        self.warnings: list[str] = []

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        self._bar.set_description_str(description)
        yield
        self._bar.update()

    def say(self, line: str) -> None:
        self._bar.write(line, file=sys.stderr)

    def show_warning(self, message: Warning | str, category: type[Warning], *_: Any) -> None:
        text = " ".join(str(message).split())
        if text not in self._seen:
            self._seen.add(text)
            self.say(f"Warning: {text}")
            if issubclass(category, cpstat.CpstatWarning):
                self.warnings.append(text)


def print_result(text: str) -> None:
    """Escape what stdout cannot encode, as Python does for stderr, so no name causes a crash."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


@contextmanager
def open_console(steps: int, *, quiet: bool) -> Iterator[Console]:
    """Within it, warnings are plain lines and bad input ends the command with status 2."""
    layout = "{desc:<12} {bar:24} {n}/{total} steps, {elapsed}"
    try:
        with (
            tqdm(total=steps, disable=quiet, leave=False, bar_format=layout) as bar,
            warnings.catch_warnings(action="always", category=cpstat.CpstatWarning),
        ):
            console = Console(bar)
            warnings.showwarning = console.show_warning  # type: ignore[assignment]
            yield console
    except (ValueError, TypeError, OSError, ImportError) as error:
        raise BadInput(str(error)) from error
    except MemoryError as error:
        raise BadInput("Out of memory. Use a sample of the rows, or fewer --trees.") from error
    except KeyboardInterrupt:
        # click would exit with 1, which pipelines read as a failed audit.
        raise click.exceptions.Exit(130) from None
