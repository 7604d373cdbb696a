"""Whether a frame's boxes are worth an alarm: the alarm threshold, the second look, and lessons.

See docs/second-look.md.
"""

from pipeline.inference.second_look.appearance import Appearance
from pipeline.inference.second_look.judge import Judge, Verdict

__all__ = ["Appearance", "Judge", "Verdict"]
