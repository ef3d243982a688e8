algo:
  critic: none
  attention_limit: 1.0
  entropy_weight: 0.17
  lr_decay: 0.1
