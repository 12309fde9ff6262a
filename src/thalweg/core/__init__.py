"""What every other package builds on: protocols, problems, penalties, results, errors and workers."""
