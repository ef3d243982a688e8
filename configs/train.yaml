# Later entries win. A preset holds only what differs from the defaults, which stand beside each key in the code.
defaults:
  - optional env: null
  - optional family: null
  - optional algo: null
  - optional pair: null
