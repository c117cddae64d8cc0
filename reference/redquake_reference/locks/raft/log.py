"""The log in memory: a snapshot, and the entries after it. The first index is 1."""

from redquake_reference.locks.raft.records import Entry, Snapshot


class Log:
    def __init__(self, snapshot: Snapshot, entries: list[Entry]) -> None:
        self.snapshot = snapshot
        self.entries = list(entries)
        self.last_index = snapshot.index + len(entries)
        self.commit_index = snapshot.index
        self.saved_index = self.last_index

    @property
    def last_term(self) -> int:
        return self.entries[-1].term if self.entries else self.snapshot.term

    def term_at(self, index: int) -> int | None:
        """None for an entry that is compacted, or yet to come."""
        if self.snapshot.index < index <= self.last_index:
            return self.entries[index - self.snapshot.index - 1].term
        return self.snapshot.term if index == self.snapshot.index else None

    def after(self, index: int, count: int | None = None) -> list[Entry]:
        start = index - self.snapshot.index
        return self.entries[start : None if count is None else start + count]

    def is_ahead_of(self, last_index: int, last_term: int) -> bool:
        """Section 5.4.1."""
        return (self.last_term, self.last_index) > (last_term, last_index)

    def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.last_index += 1

    def merge(self, previous_index: int, entries: list[Entry]) -> None:
        """Cut the log only at a conflict: a late message must not undo a later one."""
        for index, entry in enumerate(entries, previous_index + 1):
            if index > self.commit_index and self.term_at(index) != entry.term:
                del self.entries[index - self.snapshot.index - 1 :]
                self.last_index = index - 1
                self.saved_index = min(self.saved_index, self.last_index)
                self.append(entry)

    def commit(self, index: int) -> None:
        self.commit_index = max(self.commit_index, index)

    def before_conflict(self, index: int) -> int:
        """Where a leader should try next, if its entry at `index` is not ours. Skips a term."""
        if index > self.last_index:
            return self.last_index
        term = self.term_at(index)
        while index > self.commit_index and self.term_at(index) == term:
            index -= 1
        return index

    def start_from(self, snapshot: Snapshot) -> None:
        """Entries that follow on from the snapshot stay (section 7)."""
        follows_on = self.term_at(snapshot.index) == snapshot.term
        self.entries = self.after(snapshot.index) if follows_on else []
        self.snapshot = snapshot
        self.last_index = snapshot.index + len(self.entries)
        self.commit(snapshot.index)
