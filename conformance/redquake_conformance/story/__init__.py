"""Steps, and what their words mean. Nothing here touches a socket."""
