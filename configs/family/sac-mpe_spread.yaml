extends: sac-spread
