extends: ddpg-routing
steps: 400_000
