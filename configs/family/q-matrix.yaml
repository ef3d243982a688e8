extends: q-two_step
