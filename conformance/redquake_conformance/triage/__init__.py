"""From sightings of a difference to one short finding for each cause."""
