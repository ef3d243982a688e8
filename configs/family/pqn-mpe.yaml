extends: pqn-spread
algo:
  mixer: none # which also serves the tasks with two teams
