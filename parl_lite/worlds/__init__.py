"""Worlds: each has its tasks, its frozen subagents, its network and its settings."""
