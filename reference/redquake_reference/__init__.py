"""The bundled server, and the engine that is also the model of Redis."""

import logging

# Thousands of simulated nodes crash and recover in a run. Only `redquake serve` shows their log.
logging.getLogger(__name__).addHandler(logging.NullHandler())
