"""The en-route twin: flights with their own times, speeds, levels and routes, which BlueSky can fly too."""
