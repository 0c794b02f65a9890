"""The pure core: records and the rules that judge them. No database, file, clock or network."""
