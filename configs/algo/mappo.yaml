critic: central
