"""`teach` on the console."""

from pathlib import Path

from pipeline.cli.console import print_table, printable
from pipeline.stages.teach import TeachResult

MOST_NAMED = 30


def show(result: TeachResult) -> None:
    effect = result.effect
    changes = {
        "not fire, taught": effect.not_fire,
        "not fire, each held out": effect.not_fire_held_out,
        "fire, taught": effect.fire,
        "fire, each held out": effect.fire_held_out,
        "the model's val fires": effect.val_fires,
        "the model's val, fire-free": effect.val_fire_free,
    }
    rows = [
        [
            name,
            change.pictures,
            *(f"{count} ({count / change.pictures:.0%})" for count in (change.before, change.after)),
        ]
        for name, change in changes.items()
        if change.pictures
    ]
    print_table(["", "pictures", "flagged before", "after"], rows)
    if effect.narrowed:
        print("Note: The whole lesson would cost too many fires, so it is narrowed to what is near an alarm.")
    _name("Given as no fire, these look like real fire. Check them:", effect.like_fire)
    _name("The detector finds nothing in these fires. Label them and train again:", effect.undetected)
    if not result.refusal:
        _name("The lesson doesn't change the answer for these. Teach more like them:", effect.still_wrong)
        print(printable(f"Lessons in the model: {len(result.lessons)}. Use it as model={result.out}"))


def _name(heading: str, paths: list[Path]) -> None:
    if not paths:
        return
    print(f"Note: {heading}")
    for path in paths[:MOST_NAMED]:
        print(printable(f"  {path}"))
    if len(paths) > MOST_NAMED:
        print(f"  and {len(paths) - MOST_NAMED} more")
