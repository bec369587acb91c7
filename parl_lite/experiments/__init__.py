"""Settings, presets, run folders and sweeps: everything between the trainer and the command line."""
