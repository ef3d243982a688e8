"""The sheet and the stones, in the competition's units: x grows to the right and y towards the house."""

STONES, STONES_PER_TEAM = 8, 4  # in one end
RADIUS = 15.0
SPAWN, SPAWN_HEADING = (300.0, 150.0), 90.0
BUTTON = (300.0, 500.0)
LEFT, RIGHT, TOP, BOTTOM = 150.0, 450.0, 100.0, 700.0  # the side walls end at BOTTOM, which is open
RELEASE_LINE = 350.0

DT = 0.1
HELD_DAMPING, ROLL_DAMPING, DAMPING_NOISE = 0.98, 0.95, 0.001
REST = 0.1  # the squared speed below which a stone is at rest
MIN_FORCE, MAX_FORCE, MAX_TURN = -100.0, 200.0, 30.0
DECISIONS = 101  # after which a stone that has not been released is forfeited
LONGEST_ROLL = 160  # ticks, at any speed that a stone can be given

CELLS, CELL = 30, 10.0  # the raster's side, and the distance between its points
FARTHEST, WIDEST = 310.0, 145.0  # how far ahead its first row lies, and how far aside its first column
PAINT = (5, 1)  # of a purple and a green stone
