from hex_flow_node_data.terminal import table


def test_a_table_lines_up_wide_characters():
    assert table(("task", "n"), [("倒水", 1), ("pour", 12)]) == ["task   n", "倒水   1", "pour  12"]
