"""Many runs, on the local cores or on Slurm. Only the workers import torch."""
