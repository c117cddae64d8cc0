"""Makes a failing story short and plain."""
