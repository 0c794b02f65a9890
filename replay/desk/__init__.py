"""The desk file, which says what each tool reads and changes, and the evidence in a prompt."""
