"""What a trace is made of. Each kind, table and problem is declared here, once."""
