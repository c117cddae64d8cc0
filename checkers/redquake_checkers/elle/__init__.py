"""Isolation, by cycles of dependencies between transactions (Adya; Kingsbury and Alvaro)."""
