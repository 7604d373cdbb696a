from pipeline.stages.train import TrainResult


def show(result: TrainResult) -> None:
    print(f"best.pt is epoch {result.best_epoch}: val mAP50 {result.map50:.3f}, mAP50-95 {result.map:.3f}.")
    print(f"That is by Ultralytics' rules. In use, its boxes are merged by {result.merging}, which scored best on val.")
