extends: ippo-overcooked
