"""Following a log, and telling someone of each new incident."""
