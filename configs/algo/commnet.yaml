network: commnet
critic: central
