"""Speed and memory. `grading`, `sliders` and `swarm` run alone; the rest are `make bench`'s `table`."""
