steps: 1_500_000
episodes: 512
algo:
  entity_width: 24
  last_action: false
  agent_index: false
  lr: 3e-3
  epochs: 2
  td_lambda: 0.85
  entropy_weight: 0.002
