"""The planning lab's shell: its files, users' policies, and the stores it writes and reads."""
