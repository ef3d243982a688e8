extends: pqn-overcooked
