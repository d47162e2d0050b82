"""One module per command. Each defers its heavy imports to `run`, so that the CLI starts quickly."""
