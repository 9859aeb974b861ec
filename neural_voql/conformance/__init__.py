"""Checks for your own network or bonus. Each raises `AssertionError` with the rule that was broken."""

from neural_voql.conformance.bonuses import check_bonus
from neural_voql.conformance.networks import check_network

__all__ = ["check_bonus", "check_network"]
