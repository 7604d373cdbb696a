from pipeline.cli.console import print_table
from pipeline.launch import Sweep


def show(result: Sweep) -> None:
    print_table(*result.table())
