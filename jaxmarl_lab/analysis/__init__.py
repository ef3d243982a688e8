"""Statistics and plots over the files of run folders."""
