"""One module per subcommand: a docstring, `run(args)`, and optionally `configure(parser)`."""
