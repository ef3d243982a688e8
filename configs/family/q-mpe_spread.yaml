extends: q-spread
