"""Opens what earlier releases wrote. No learner knows of an earlier format.

`layout` moves the stored state to its present places, `networks` does so for weights, `learner` rebuilds what VOQL
derives from its experience, `labels` carries over a tabled policy, `loops` mends one that needed a toll, `posterior`
gives PSRL's model a policy network, and `settings` reads an earlier config.
"""
