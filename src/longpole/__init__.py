"""Longpole says why a CPU and GPU run takes as long as it does, and what a fix would gain."""

from longpole.analyses.result import Result
from longpole.model.errors import LongpoleError
from longpole.trace import Trace, import_trace, load

__version__ = "0.1.0"
__all__ = ["LongpoleError", "Result", "Trace", "import_trace", "load"]
