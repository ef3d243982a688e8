mixer: qtran
