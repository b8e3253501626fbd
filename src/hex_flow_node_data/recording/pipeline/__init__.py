"""From a message's arrival, through the queue and the encoders, to the writer."""
