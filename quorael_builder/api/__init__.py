"""The functions behind the commands. Each imports its heavy libraries when it is called."""
