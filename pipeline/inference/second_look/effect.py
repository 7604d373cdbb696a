"""What a lesson changes, and whether that is allowed."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.boxes import Array
from pipeline.errors import examples

MOST_FIRES_LOST = 0.02  # of val's
# A lesson changes only what resembles it, so a folder of real fires may cost val nothing and still blind the model.
MOST_LIKE_FIRE = 4


@dataclass(frozen=True)
class Change:
    """How many of some pictures are flagged."""

    pictures: int
    before: int
    after: int

    @classmethod
    def among(cls, pictures: Array, before: Array, after: Array) -> "Change":
        """From three masks over all pictures."""
        return cls(int(pictures.sum()), int(before[pictures].sum()), int(after[pictures].sum()))


@dataclass(frozen=True)
class Effect:
    """What a lesson changes. A held-out picture is judged by a fit without it and its neighbours."""

    narrowed: bool  # to the crops near an alarm, since the whole lesson would have cost too many fires
    not_fire: Change
    not_fire_held_out: Change
    fire: Change
    fire_held_out: Change
    val_fires: Change
    val_fire_free: Change
    like_fire: list[Path]  # given as no fire, but they look like real fire; the likest first
    still_wrong: list[Path]  # taught, and still judged otherwise
    undetected: list[Path]  # given as fire, but the detector finds nothing there to look at

    @property
    def fires_lost(self) -> float:
        """As a share of val's fires."""
        return (self.val_fires.before - self.val_fires.after) / self.val_fires.pictures

    @property
    def is_harmless(self) -> bool:
        return self.fires_lost <= MOST_FIRES_LOST

    def refusal(self, confirmed: bool) -> str | None:
        """Why the lesson can't be taken, as sentences. `confirmed` vouches for the pictures that look like fire."""
        names = examples([path.name for path in self.like_fire], 5)
        named = f"These look like real fire: {names}. Take them out, or give them as fire=."
        if not self.is_harmless:
            return (
                f"It loses {100 * self.fires_lost:.1f} points of the model's val fires, and "
                f"{100 * MOST_FIRES_LOST:.0f} are allowed. {named if self.like_fire else 'Teach other pictures.'}"
            )
        if len(self.like_fire) > MOST_LIKE_FIRE and not confirmed:
            return f"{named} If you have checked that they are no fire, add confirmed=true."
        return None
