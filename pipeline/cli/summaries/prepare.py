from pipeline.cli.console import print_table, printable
from pipeline.errors import examples
from pipeline.stages.prepare import PrepareResult

MOST_CLASSES = 30


def show(result: PrepareResult) -> None:
    audit = result.audit
    columns = {"images": "images", "fire-free": "fire_free_images", "boxes": "boxes", "leaked": "leaked_images"}
    columns |= {key: key for key in ("negatives", "tiles") if any(getattr(one, key) for one in audit.splits.values())}
    rows = [[split, *(getattr(counts, key) for key in columns.values())] for split, counts in audit.splits.items()]
    print_table(["split", *columns], rows)
    classes = [
        f"{name} ({sum(counts.boxes_per_class[name] for counts in audit.splits.values())})" for name in audit.classes
    ]
    print(printable(f"Classes, with their boxes: {examples(classes, MOST_CLASSES) or 'none'}."))
    for warning in audit.warnings:
        print(printable(f"Note: {warning}"))
    print(printable(f"Audit: {result.page}"))
