"""Memory-consistent function classes (Sridhar et al., 2024 and 2025)."""

from neural_voql.memory.bonus import MemoryBonus
from neural_voql.memory.index import MemoryIndex
from neural_voql.memory.oracle import MemoryOracle

__all__ = ["MemoryBonus", "MemoryIndex", "MemoryOracle"]
