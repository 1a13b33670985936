"""What Longpole's launcher saw of the scheduler. It is read last, to fit the rest of the run."""
