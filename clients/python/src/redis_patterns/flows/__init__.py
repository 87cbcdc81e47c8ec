"""Sequences of commands that are easy to get wrong. Each is one coroutine, for threads and asyncio alike."""
