"""A result as text. Each command has a module here with `show(result)`, imported only when it is needed."""

from importlib import import_module

from pipeline.runs import Result


def show(result: Result) -> None:
    name = type(result).__module__.rpartition(".")[2]
    if name != "runs":
        import_module(f"{__name__}.{name}").show(result)
