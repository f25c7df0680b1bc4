"""A checkpointer for LangGraph that stores each message once.

graph = builder.compile(checkpointer=JournalSaver("sessions"))
"""

from .._extras import needs

with needs("langgraph"):
    from ._saver import JournalSaver

__all__ = ["JournalSaver"]
