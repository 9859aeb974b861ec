"""The training loop, evaluation, logging and run folders."""
