extends: q-overcooked
