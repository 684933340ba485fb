"""All that was learned: its parts, its folder, and the pipeline that is assembled from it."""
