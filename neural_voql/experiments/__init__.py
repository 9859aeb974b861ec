"""What is made of many runs, or of a finished one."""
