"""The terminal, where users' text stays text."""

from rich.console import Console

console = Console(markup=False, emoji=False, highlight=False)


def say(*lines: str) -> None:
    for line in lines:
        console.print(line, soft_wrap=True)
