"""The main job, `analyze`: its run, the importance of each column, and the summary to show."""
