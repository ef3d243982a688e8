extends: g2anet-spread
