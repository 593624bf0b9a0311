"""The web monitor: an event log, as a page that follows a job in terms of the user's operators."""
