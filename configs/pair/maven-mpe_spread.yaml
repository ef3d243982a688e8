extends: maven-spread
