"""The recorder's life as a table. No I/O: events go in, the next state and an action come out."""

from enum import Enum, auto

from ..errors import DataError


class State(Enum):
    IDLE = auto()
    RECORDING = auto()
    SHUT_DOWN = auto()


class Event(Enum):
    TOGGLE_ON = auto()
    TOGGLE_OFF = auto()
    START = auto()
    STOP = auto()
    LABEL = auto()
    DISCARD = auto()
    MARK = auto()
    INTERVENTION_ON = auto()
    INTERVENTION_OFF = auto()
    SET_TASK = auto()
    FAULT = auto()  # the disk is full, a write failed, or the time is up
    SHUTDOWN = auto()


class Action(Enum):
    NOTHING = auto()
    OPEN = auto()
    CLOSE = auto()  # in the background: the next take may open at once
    CLOSE_AND_DISCARD = auto()
    LABEL_RUNNING = auto()
    LABEL_LAST = auto()
    DISCARD_LAST = auto()
    SET_TASK = auto()  # for the takes to come


_SEGMENT_EVENTS = (Event.MARK, Event.INTERVENTION_ON, Event.INTERVENTION_OFF)

# A text is a refusal. A toggle that asks for the present state is no mistake, since some senders repeat.
_STEPS: dict[State, dict[Event, tuple[State, Action] | str]] = {
    State.IDLE: {
        Event.TOGGLE_ON: (State.RECORDING, Action.OPEN),
        Event.START: (State.RECORDING, Action.OPEN),
        **dict.fromkeys((Event.STOP, *_SEGMENT_EVENTS), "no take is running"),
        Event.LABEL: (State.IDLE, Action.LABEL_LAST),
        Event.DISCARD: (State.IDLE, Action.DISCARD_LAST),
        Event.SET_TASK: (State.IDLE, Action.SET_TASK),
        Event.SHUTDOWN: (State.SHUT_DOWN, Action.NOTHING),
    },
    State.RECORDING: {
        Event.TOGGLE_OFF: (State.IDLE, Action.CLOSE),
        Event.START: "a take is already running",
        Event.STOP: (State.IDLE, Action.CLOSE),
        **dict.fromkeys((Event.LABEL, *_SEGMENT_EVENTS), (State.RECORDING, Action.LABEL_RUNNING)),
        Event.DISCARD: (State.IDLE, Action.CLOSE_AND_DISCARD),
        Event.SET_TASK: (State.RECORDING, Action.SET_TASK),
        Event.FAULT: (State.IDLE, Action.CLOSE),
        Event.SHUTDOWN: (State.SHUT_DOWN, Action.CLOSE),
    },
    State.SHUT_DOWN: dict.fromkeys(
        (Event.START, Event.STOP, Event.LABEL, Event.DISCARD, Event.SET_TASK, *_SEGMENT_EVENTS),
        "the recorder is shutting down",
    ),
}


def step(state: State, event: Event) -> tuple[State, Action]:
    """Raises DataError for a command that makes no sense in this state."""
    outcome = _STEPS[state].get(event, (state, Action.NOTHING))
    if isinstance(outcome, str):
        raise DataError(outcome)
    return outcome
