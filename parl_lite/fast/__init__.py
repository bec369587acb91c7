"""Many runs of the search world as one batch, by the plain loop's own rules, policy tables and loss.

Start at `cohort.py`. The book's chapter "Making it fast" explains each step.
"""
