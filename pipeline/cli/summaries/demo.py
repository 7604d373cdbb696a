from pipeline.cli.summaries import detect
from pipeline.stages.demo import DemoResult


def show(result: DemoResult) -> None:
    detect.show(result.detection)
    print(f"Annotated video: {result.video}")
    print("\nThis model learned from drawings, and is no use on real fires. For real data:")
    print("  firesight run data=dfire preset=gpu\n  firesight run data=fire8 resplit=true preset=fire")
