"""From differences to one short finding for each cause."""
