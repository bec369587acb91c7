"""The search world: wide, deep and chained lookups over simulated specialists."""
