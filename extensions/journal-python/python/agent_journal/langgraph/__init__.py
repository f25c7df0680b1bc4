"""A checkpointer for LangGraph that stores each message once.

graph = builder.compile(checkpointer=JournalSaver("sessions"))
"""

from ._saver import JournalSaver

__all__ = ["JournalSaver"]
