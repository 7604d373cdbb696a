from pipeline.alarm.scoring import AlarmScores
from pipeline.cli.console import print_table, printable
from pipeline.stages.watch import WatchResult


def show(result: WatchResult) -> None:
    if result.scores:
        _show_scores(result.scores)
    elif result.tested:
        for notifier in result.notifiers:
            if notifier.delivered:
                print(printable(f"The test alarm was delivered to {notifier.name}."))
    else:
        _show_watch(result)


def _show_watch(result: WatchResult) -> None:
    rows = [
        [one.source, one.frames, one.inferred, one.dropped, one.skipped, _tenths(one.latency_ms_p95)]
        for one in result.cameras
    ]
    print_table(["source", "frames", "inferred", "dropped", "skipped", "latency_ms_p95"], rows)
    for notifier in result.notifiers:
        if notifier.waiting:
            print(
                printable(f"Events still waiting for {notifier.name}: {notifier.waiting}. The next watch sends them.")
            )


def _show_scores(scores: AlarmScores) -> None:
    rows = []
    for video in scores.videos:
        delays = " ".join(_tenths(delay) or "missed" for delay in video.seconds_to_alarm)
        rows.append([video.source, delays or None, video.false_alarms])
    print_table(["video", "seconds to alarm", "false alarms"], rows)
    print(f"Caught {scores.fires_caught} of {scores.fires} fires.", end=" ")
    if scores.false_alarms_per_hour_interval is None:
        print("False alarms are unmeasured.")
        return
    low, high = scores.false_alarms_per_hour_interval
    print(
        f"{scores.false_alarms_per_hour:.1f} false alarms an hour (95% interval {low:.1f} to {high:.1f}), "
        f"over {scores.fire_free_hours * 60:.1f} fire-free minutes."
    )


def _tenths(value: float | None) -> str | None:
    return None if value is None else f"{value:.1f}"
