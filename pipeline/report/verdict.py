"""An evaluation's headline in plain sentences, the same in the terminal and in the report."""

from typing import Any

from pipeline.errors import examples
from pipeline.report.tables import cell


def sentences(document: dict[str, Any]) -> list[str]:
    lines = [headline(document), leaks(document), thresholds(document), fires_caught(document), false_alarms(document)]
    return [cell(line) for line in (*lines, *(f"Note: {note}" for note in document["notes"]))]


def _scores(protocols: dict[str, Any], intervals: dict[str, Any]) -> str:
    name = "coco" if "coco" in protocols else next(iter(protocols))
    titles = {"map50": "mAP50", "map": "mAP50-95"} if "map50" in protocols[name] else {"map": "mAP"}
    if protocols[name]["map"] is None:
        return "mAP is undefined, since there are no labels"
    parts = [
        f"{title} {protocols[name][key]:.3f}"
        + (" (95%: {:.3f} to {:.3f})".format(*intervals[key]) if key in intervals else "")
        for key, title in titles.items()
    ]
    return f"{name} {', '.join(parts)}"


def headline(document: dict[str, Any]) -> str:
    images = " ".join(filter(None, [str(document["images"]), document["split"], "images"]))
    return f"On {images}: {_scores(document['protocols'], document.get('intervals', {}))}."


def leaks(document: dict[str, Any]) -> str:
    found = document["leaks"]
    if not found["checked"]:
        return "Leaks from training images were not checked; that needs the dataset with its train split."
    if not found["leaked_images"]:
        return "No scored image leaks from the training split."
    start = f"{found['leaked_images']} of {document['images']} images leak from the training split"
    if not found["protocols_without"]:
        return (
            f"{start}, and too few remain to score without them. Prepare the data with resplit=true, and train again."
        )
    return f"{start}. Without them: {_scores(found['protocols_without'], {})}."


def thresholds(document: dict[str, Any]) -> str:
    chosen, per_class = document["thresholds"], document["operating_point"]["per_class"]
    values = examples([f"{name} {row['threshold']:.3f}" for name, row in per_class.items()], 4)
    where = f" on {chosen['chosen_on']}" if chosen["chosen_on"] else ""
    flattering = chosen["chosen_on"] in ("the scored images", document["split"] or "")
    return f"Thresholds ({chosen['rule']}{where}{', which flatters the rates at them' * flattering}): {values}."


def percent(share: float) -> str:
    """Nearly all and nearly none don't pass for all and none."""
    return f"{share:.2%}" if 1e-9 < min(share, 1 - share) < 0.01 else f"{share:.0%}"


def _share(share: dict[str, Any]) -> str:
    low, high = map(percent, share["interval"])
    return f"{share['count']} of {share['total']} ({percent(share['share'])}; 95%: {low} to {high})"


def fires_caught(document: dict[str, Any]) -> str:
    share = document["operating_point"]["fires_caught"]
    return (
        f"Images with fire that are caught: {_share(share)}." if share else "No image has fire, so none can be caught."
    )


def false_alarms(document: dict[str, Any]) -> str:
    point = document["operating_point"]
    if not point["false_alarms"]:
        return "False alarms are unmeasured: there are no fire-free images. Add some with negatives=."
    sources = {source: share for source, share in point["false_alarms_by_source"].items() if share}
    parts = ", ".join(f"{share['count']} of {share['total']} from the {source}" for source, share in sources.items())
    return f"Fire-free images that are flagged: {_share(point['false_alarms'])}{f': {parts}' * (len(sources) > 1)}."
