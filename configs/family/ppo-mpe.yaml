extends: ppo-spread
