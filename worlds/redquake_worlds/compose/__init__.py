"""The `compose` world: a private copy of a user's own Compose stack, made anew for each story.

Compose resolves the file (`command`), which is made private (`private`, `files`) and brought up
(`network`, `deployment`). Its nodes are asked what they are (`survey`), and clients reach them
through relays (`relay`).
"""
