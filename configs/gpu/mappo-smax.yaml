extends: ippo-smax
