"""Many runs, on the local cores or on Slurm."""
