regularise_attention: true
