extends: qtran-spread
