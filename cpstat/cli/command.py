"""What every command is built on."""

from collections import Counter

import click


class Command(click.Command):
    """Refuses a repeated option, of which click would keep the last value and say nothing."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and _has_one_value(option) and not ctx.resilient_parsing:
                flags = " or ".join([*option.opts, *option.secondary_opts])
                ctx.fail(
                    f"{flags} is given {count} times, but takes one value. Give it once, and run "
                    "the command again for another value."
                )
        return super().parse_args(ctx, args)


def _has_one_value(option: click.Parameter) -> bool:
    if not isinstance(option, click.Option) or option.multiple:
        return False
    return not option.is_flag or bool(option.secondary_opts)
