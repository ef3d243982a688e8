extends: ddpg-spread
