"""From ScenarioNet's files to arrays, which are cached on disk and dealt into buckets. All of it is numpy."""
