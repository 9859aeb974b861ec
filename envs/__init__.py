"""Our Gymnasium environments. Importing `neural_voql` registers them."""

from gymnasium.envs.registration import register

register("neural_voql/DeepSea-v0", "neural_voql.envs.deep_sea:DeepSea")
register("neural_voql/DeepSeaStochastic-v0", "neural_voql.envs.deep_sea:DeepSea", kwargs={"stochastic": True})
register("neural_voql/CartpoleSwingup-v0", "neural_voql.envs.cartpole_swingup:CartpoleSwingup")
