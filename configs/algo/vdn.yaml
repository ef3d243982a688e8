mixer: vdn
