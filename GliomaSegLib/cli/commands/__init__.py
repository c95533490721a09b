"""One module for each subcommand, with its `DESCRIPTION`, `add_arguments` and `run_command`.

`run_command` returns the exit status, or None for 0. It imports its own dependencies, so that `--help` is fast.
Flags are public: each is an explicit string, independent of its `dest`.
"""
