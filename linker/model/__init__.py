"""All that was learned: its parts, its folder, and the line that is assembled from it."""
