algo:
  regularise_attention: true
