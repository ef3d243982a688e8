algo:
  reward: own
