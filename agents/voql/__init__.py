"""Variance-weighted optimistic Q-learning (Agarwal, Jin and Zhang, 2023), stationary and discounted."""
