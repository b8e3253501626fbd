# Records a robot whose nodes already run: hex-flow-data launch example/record.launch.yml
# Press S in this terminal to start and stop a take. Nothing here commands the robot.
nodes:
  - name: teleop_keyboard
    run: hex-flow-data-keyboard
    required: true
    remap:
      teleop_keyboard: teleop_keyboard/teleop_keyboard

  - name: data_record_test
    run: hex-flow-data-record-test
    remap:
      keys: teleop_keyboard/teleop_keyboard
      record: data_record_test/record
    env:
      ARM_CTRL_MODE: none
      GRIP_CTRL_MODE: none

  - name: data_record
    run: hex-flow-data-record
    required: true
    remap:
      record: data_record_test/record
      left_arm_state: robot_archer_y6/arm_state
      left_grip_state: robot_archer_y6/grip_state
      head_color: cam_berxel/color
      head_depth: cam_berxel/depth
    env:
      RECORD_PATH: ./hex_record_data
      FOXGLOVE_PORT: 8765
      FOXGLOVE_ENABLE: true
