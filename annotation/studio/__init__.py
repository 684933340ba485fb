"""Label Studio: its server, the review screen, and syncing tasks and answers."""
