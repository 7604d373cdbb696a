"""`export` on the console."""

from pipeline.cli.console import print_table, printable
from pipeline.stages.export import ExportResult


def show(result: ExportResult) -> None:
    rows = []
    for name, variant in result.variants.items():
        verdict = "" if variant.accurate else "loses too much"
        if name == result.runtime:
            verdict = "chosen"
        rows.append([name, variant.map50, variant.map, round(variant.fps), round(variant.network_fps), verdict])
    print_table(["runtime", "val mAP50", "mAP50-95", "fps", "bare network fps", ""], rows)
    print(f"Box merging, chosen on val: {result.merging}.")
    per_class = ", ".join(f"{name} {value:.2f}" for name, value in result.thresholds.per_class.items())
    print(printable(f"Thresholds ({result.thresholds.rule}): {per_class or 'none, since no box on val is right'}."))
    if result.second_look:
        print(*map(printable, result.second_look.summary()), sep="\n")
    score = result.portable_score
    print(printable(f"For other programs: {result.portable} (val mAP50 {score.map50:.3f}, mAP50-95 {score.map:.3f})."))
