"""One module a command. Its `configure(parser)` adds the arguments and sets the default `run`."""
