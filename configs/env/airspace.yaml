episodes: 512
