"""From run folders and monitor files to curves, statistics and a page. Nothing here imports torch."""
