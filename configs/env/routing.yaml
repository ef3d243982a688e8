episodes: 256
validation_episodes: 256
