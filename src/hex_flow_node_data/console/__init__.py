"""The web page for recording and reviewing, served or static, and its server."""
