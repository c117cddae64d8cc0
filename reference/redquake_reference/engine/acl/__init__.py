"""Access control: users, their rules, what each command needs of them, and the log of refusals."""
