"""A typed call for each command. An option that is left out gets the server's default."""

from .._link import Link
from .._modes import Async, Mode
from .cache import CacheCommands
from .leases import LeaseCommands
from .operations import OperationCommands
from .queues import QueueCommands
from .rate_limits import RateLimitCommands
from .sorted_sets import SortedSetCommands
from .topics import TopicCommands


class Commands(
    CacheCommands[Mode],
    LeaseCommands[Mode],
    OperationCommands[Mode],
    QueueCommands[Mode],
    RateLimitCommands[Mode],
    SortedSetCommands[Mode],
    TopicCommands[Mode],
):
    pass


def awaitable(link: Link) -> Commands[Async]:
    """The calls as a flow sees them: always awaited, on threads too."""
    return Commands(link, is_blocking=False)
