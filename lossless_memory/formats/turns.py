from lossless_memory import formats
from lossless_memory.formats.neutral import NeutralMessage
from lossless_memory.messages.turns import group_turns, pair

__all__ = ["Speech", "group_turns", "pair"]
Speech = NeutralMessage
Speech.of = staticmethod(lambda message: formats.read(message.raw))
