"""Our Gymnasium environments. Importing `neural_voql` registers them."""

from gymnasium.envs.registration import register

register("neural_voql/DeepSea-v0", "neural_voql.envs.deep_sea:DeepSea")
register("neural_voql/DeepSeaStochastic-v0", "neural_voql.envs.deep_sea:DeepSea", kwargs={"stochastic": True})
register("neural_voql/CartpoleSwingup-v0", "neural_voql.envs.cartpole_swingup:CartpoleSwingup")
register("neural_voql/LinearMDP-v0", "neural_voql.envs.linear_mdps:RandomLinearMDP")
register("neural_voql/HardLinearMDP-v0", "neural_voql.envs.linear_mdps:HardLinearMDP")
register("neural_voql/RiverSwim-v0", "neural_voql.envs.tabular_mdps:RiverSwim")
register("neural_voql/UnevenNoiseMDP-v0", "neural_voql.envs.tabular_mdps:UnevenNoiseMDP")
register("neural_voql/TMaze-v0", "neural_voql.envs.t_maze:TMaze")
register("neural_voql/HuntingGame-v0", "neural_voql.envs.hunting.game:HuntingGame")
