from collections import Counter

from pipeline.stages.collect import CollectResult


def show(result: CollectResult) -> None:
    if not result.picked:
        return
    reasons = Counter(picked.reason for picked in result.picked)
    parts = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
    print(f"Picked {len(result.picked)} of {result.looked_at} images and frames: {parts}.")
    if result.near_copies:
        print(f"{result.near_copies} were near copies.")
    print(f"Their boxes are model-labelled, so correct them before training. Look through them in {result.sheet}")
