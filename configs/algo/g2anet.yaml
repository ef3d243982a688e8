network: g2anet
critic: central
