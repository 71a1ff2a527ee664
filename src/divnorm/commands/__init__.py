"""What the `divnorm` command does, a module for each of its subcommands."""
