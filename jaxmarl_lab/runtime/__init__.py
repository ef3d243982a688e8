"""What running a program needs of the machine: compiling, memory, signals and outside simulators."""
