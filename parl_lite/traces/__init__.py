"""Traces of any agent system: reading them, and counting their critical steps.

Start at `trace`. A file is read by `tables` (CSV, JSON Lines) or `otel` (OpenTelemetry), and `spans` joins it
into trees. Then `calls` finds the agents and their calls in each tree, and `counting` its critical path.
"""
