mixer: qtran_alt
