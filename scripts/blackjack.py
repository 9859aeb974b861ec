"""The exact expected return of a policy on Blackjack-v1, where 40,000 episodes would still leave an error of 0.005."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import product

CARDS = Counter({card: (4 if card == 10 else 1) / 13 for card in range(1, 11)})


def _score(total: int, ace: bool) -> int:
    """`total` counts every ace as 1."""
    return total + 10 if ace and total <= 11 else total


@cache
def _against_dealer(score: int, total: int, ace: bool) -> float:
    """The return of sticking on `score`, against a dealer who draws to 17."""
    dealer = _score(total, ace)
    if dealer >= 17:
        return 1 if dealer > 21 else (score > dealer) - (score < dealer)
    return sum(chance * _against_dealer(score, total + card, ace or card == 1) for card, chance in CARDS.items())


def expected_return(hits: Callable[[tuple[int, int, int]], int]) -> float:
    @cache
    def value(total: int, ace: bool, shown: int, natural: bool = False) -> float:
        score = _score(total, ace)
        if score > 21:
            return -1
        if hits((score, shown, int(score != total))):
            return sum(chance * value(total + card, ace or card == 1, shown) for card, chance in CARDS.items())
        if natural:  # It wins, unless the dealer has one too.
            return 1 - {1: CARDS[10], 10: CARDS[1]}.get(shown, 0)
        return _against_dealer(score, shown, shown == 1)

    return sum(
        CARDS[first]
        * CARDS[second]
        * CARDS[shown]
        * value(first + second, 1 in (first, second), shown, {first, second} == {1, 10})
        for first, second, shown in product(CARDS, repeat=3)
    )
