"""Everything between the command line and the trainer.

`settings` and `plugins` become a `plan`. `training` takes a plan through its updates, `run` scores and saves
it in a `folder`, and `compare` makes tables of runs. `sweeps` makes many plans, for `workers` or a `cluster`.
"""
