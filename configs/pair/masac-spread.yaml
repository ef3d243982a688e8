extends: isac-spread
