"""The `replay` subcommand."""

from pathlib import Path

import click

from inspector.client.target import Target
from inspector.commands import options, targets
from inspector.commands.captures import read_capture, title_of
from inspector.replay.run import Replay
from inspector.replay.script import Replayed

_SHOWN_DIFFERENCES = 8


@click.command()
@options.file_argument
@targets.command_argument
@targets.target_options
@click.option(
    "--ignore",
    multiple=True,
    metavar="KEY|PATH",
    help="Do not compare this path, such as result.content[*].text. Repeatable.",
)
@options.timeout_option(10.0)
def replay(
    file: Path,
    target: Target,
    ignore: tuple[str, ...],
    timeout: float,
) -> int:
    """Send a capture's requests to a server, and show where the responses differ."""
    exchanges = read_capture(file).exchanges
    results = targets.run_until_signal(
        lambda: Replay(target, timeout, ignore, _tell).run(exchanges)
    )
    sent, differing = (
        sum(not each.skipped for each in results),
        sum(bool(each.differences) for each in results),
    )
    options.write(
        f"{sent} exchanges replayed, {f'{differing} differ' if differing else 'no difference'}",
        None,
    )
    return 1 if differing else 0


def _tell(result: Replayed) -> None:
    if result.skipped and not result.differences:
        if result.skipped != "not the client's":
            options.write(f"skipped {title_of(result.exchange)}: {result.skipped}", None)
        return
    lines, new = (
        [f"{click.style('differs', 'red', bold=True)} {title_of(result.exchange)}"],
        result.differences[result.told :],
    )
    for path, recorded, now in new[:_SHOWN_DIFFERENCES]:
        lines += [f"  {path}", f"    recorded {recorded}", f"    now      {now}"]
    if (more := len(new) - _SHOWN_DIFFERENCES) > 0:
        lines.append(f"  and {more} more")
    options.write("\n".join(lines), None)
