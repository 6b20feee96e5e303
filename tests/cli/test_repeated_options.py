"""No value that the user typed is dropped in favour of a later one."""

import click
import pytest

from cpstat.cli import main

SINGLE = [
    (name, option.opts[0], option.nargs)
    for name, command in main.commands.items()
    for option in command.params
    if isinstance(option, click.Option) and not (option.multiple or option.is_flag)
]


@pytest.mark.parametrize("command", main.commands)
def test_every_option_with_one_value_is_refused_twice(cli, command):
    options = [(flag, nargs) for name, flag, nargs in SINGLE if name == command]
    assert options
    for flag, nargs in options:
        printed = cli(f"{command} {flag} {'1 ' * nargs} {flag} {'2 ' * nargs}", status=2)
        assert f"{flag} is given 2 times" in printed


def test_both_ways_to_write_a_value_count(cli):
    assert "--alpha is given 2 times" in cli("audit --alpha=0.1 --alpha 0.2", status=2)


def test_switches_and_repeatable_options_may_repeat(evidence_of, houses):
    evidence, _ = evidence_of(
        "sold.csv --target price --model linear --quiet --quiet --drop town --drop house_id"
    )
    assert list(evidence.X) == ["area"]
