"""The geometry of the page's drawings. Templates turn it into SVG."""
