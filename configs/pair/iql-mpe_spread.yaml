extends: iql-spread
