extends: pg-overcooked
