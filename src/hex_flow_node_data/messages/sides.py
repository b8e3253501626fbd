"""The side channels that accompany a topic. Each is named `<topic><suffix>`, and none is listed as a topic."""

from .form import OPAQUE, Form

RAW_SUFFIX = "/raw"  # payloads that are malformed, or that the topic's own channel cannot hold in full
LINEAGE_SUFFIX = "/lineage"  # Zenoh attachments
BEFORE_SUFFIX = "/before"  # the last message from before the take, in the topic's own form
SUFFIXES = (RAW_SUFFIX, LINEAGE_SUFFIX, BEFORE_SUFFIX)

BYTES_FORM: Form = OPAQUE  # of `/raw` and `/lineage`
