"""How a child shows that it is alive, and getting on with its work.

Every child needs these. They are not in runtime.protocol, which is slow to import.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Ping:
    """Answered by Heartbeat, whatever the child's main thread is doing."""


@dataclass(frozen=True)
class Heartbeat:
    # Those that the model has computed since the process began.
    finished_batches: int = 0
    # For the batch in progress, at the speed of the one before it.
    expected_batch_s: float = 0.0
