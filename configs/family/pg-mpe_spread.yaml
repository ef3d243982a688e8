extends: pg-spread
