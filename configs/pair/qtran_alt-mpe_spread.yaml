extends: qtran_alt-spread
