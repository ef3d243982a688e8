extends: ppo-overcooked
