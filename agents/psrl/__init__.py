"""Posterior sampling for reinforcement learning (Algorithm 1 of "Hunting Games")."""
