"""What any program needs, and PARL does not: files, the terminal, error messages and words."""
