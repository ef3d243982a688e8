critic: coma
