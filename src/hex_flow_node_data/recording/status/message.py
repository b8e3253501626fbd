"""A recorder's status, as it is published in JSON on `<record>/status`."""

from typing import TypedDict


class TopicStatus(TypedDict):
    """Its counts are those of the running take, else of the last one."""

    hz: float
    age_s: float | None  # None: never heard
    dropped: int
    malformed: int
    lost: int  # the part of `dropped` that never arrived, as counted by its source
    estimated_lost: int  # before arrival, going by the gaps in its stamps
    role: str
    key: str | None  # Zenoh's
    on_change: bool  # it is no camera and no state, or is latched, so its silence may be no fault
    blocks_start: bool  # it is required, and silent


class LastTake(TypedDict):
    episode: int | None
    path: str
    outcome: str | None
    discarded: bool
    saved: bool  # false while it is closing
    reason: str | None  # why it ended by itself


class Status(TypedDict):
    node: str
    id: str  # new with each start of a recorder
    state: str  # idle or recording
    episode: int | None  # of the running take, else of the last one
    path: str | None
    elapsed_s: float
    topics: dict[str, TopicStatus]
    queue_mb: float
    free_mb: int | None
    disk_full: bool  # a start would be refused
    minutes_left: float | None
    error: str | None
    error_count: int
    warning: str | None  # loss that was seen, with the remedy
    folder: str
    task: str | None  # of the running take, else `next_task`
    next_task: str | None  # for a start that names none
    subtask: str | None
    marks: int  # how many subtasks the running take has begun
    intervening: bool
    overruled: bool  # a policy's node has begun that intervention, and no person has asked for it
    starts: int  # refused ones too
    no_episode: str | None  # why the latest start has left none
    last: LastTake | None
    tally: dict[str, int]  # of this recorder's takes: success, failure, unlabelled and discarded
    live_url: str | None


def own_command_key(record_key: str, recorder_id: str) -> str:
    """Several recorders may share `<record>/cmd`. This reaches only the one whose status has that `id`."""
    return f"{record_key}/cmd/{recorder_id}"
