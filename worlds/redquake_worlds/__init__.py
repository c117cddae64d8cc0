"""Where nodes run and faults strike."""
