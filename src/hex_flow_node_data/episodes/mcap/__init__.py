"""MCAP's own records, summary and index. Nothing here knows what an episode is."""
