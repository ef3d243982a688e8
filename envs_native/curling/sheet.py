"""The sheet and the stones, in the competition's units: x grows to the right and y towards the house."""

STONES = 8  # in one end
STONES_PER_TEAM = 4
RADIUS = 15.0
SPAWN = (300.0, 150.0)
SPAWN_HEADING = 90.0
BUTTON = (300.0, 500.0)
LEFT = 150.0
RIGHT = 450.0
TOP = 100.0
BOTTOM = 700.0  # the side walls end here, and it is open
RELEASE_LINE = 350.0

DT = 0.1
HELD_DAMPING = 0.98
ROLL_DAMPING = 0.95
ROLL_TIME = DT / (1 - ROLL_DAMPING)  # the length of a roll, over the speed at its start
DAMPING_NOISE = 0.001
REST = 0.1  # the squared speed below which a stone is at rest
MIN_FORCE = -100.0
MAX_FORCE = 200.0
MAX_TURN = 30.0
DECISIONS = 101  # after which a stone that has not been released is forfeited
LONGEST_ROLL = 160  # ticks, at any speed that a stone can be given

CELLS = 30  # the raster's side
CELL = 10.0  # the distance between its points
FARTHEST = 310.0  # how far ahead its first row lies
WIDEST = 145.0  # how far aside its first column lies
PAINT = (5, 1)  # of a purple and a green stone
