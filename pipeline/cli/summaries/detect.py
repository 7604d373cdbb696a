from pipeline.stages.detect import DetectResult


def show(result: DetectResult) -> None:
    if not result.frames and not result.is_shard:
        return
    flagged = "" if result.flagged is None else f", {result.flagged} flagged"
    print(f"{result.frames} images or frames, {result.with_boxes} with boxes{flagged}, {result.fps:.1f} fps.")
