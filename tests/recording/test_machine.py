import pytest

from hex_flow_node_data.errors import DataError
from hex_flow_node_data.recording.machine import Action, Event, State, step


def run(*events):
    state, actions = State.IDLE, []
    for event in events:
        state, action = step(state, event)
        actions.append(action)
    return state, actions


def test_repeated_toggles_do_nothing():
    state, actions = run(
        Event.TOGGLE_OFF, Event.TOGGLE_ON, Event.TOGGLE_ON, Event.TOGGLE_OFF, Event.TOGGLE_OFF, Event.FAULT
    )
    assert state is State.IDLE
    assert [action for action in actions if action is not Action.NOTHING] == [Action.OPEN, Action.CLOSE]


def test_label_and_discard_go_to_the_running_take_else_the_last():
    _, actions = run(Event.START, Event.LABEL, Event.DISCARD, Event.LABEL, Event.DISCARD)
    assert actions[1:] == [Action.LABEL_RUNNING, Action.CLOSE_AND_DISCARD, Action.LABEL_LAST, Action.DISCARD_LAST]


def test_nothing_opens_after_shutdown():
    assert run(Event.START, Event.SHUTDOWN, Event.TOGGLE_ON) == (
        State.SHUT_DOWN,
        [Action.OPEN, Action.CLOSE, Action.NOTHING],
    )


@pytest.mark.parametrize("events", [[Event.STOP], [Event.START, Event.START], [Event.SHUTDOWN, Event.START]])
def test_commands_out_of_turn_are_refused(events):
    with pytest.raises(DataError):
        run(*events)
