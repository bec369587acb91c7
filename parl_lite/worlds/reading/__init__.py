"""The reading world: real questions, answered by a real frozen model."""
