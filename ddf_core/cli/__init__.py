"""The `ddf` command."""
