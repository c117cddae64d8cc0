"""The bundled server, and the engine that is also the model of Redis."""
