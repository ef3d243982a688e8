extends: pqn-two_step
