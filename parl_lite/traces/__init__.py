"""Traces of any agent system: reading them, and counting their critical steps."""
