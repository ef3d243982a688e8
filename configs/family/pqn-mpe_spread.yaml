extends: pqn-spread
