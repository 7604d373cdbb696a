"""Load a model, pass frames, get boxes. See docs/python.md."""

from pipeline.inference.detector import Detector

__all__ = ["Detector"]
