extends: coma-spread
