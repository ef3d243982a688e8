mixer: none
