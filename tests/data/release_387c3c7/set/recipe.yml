fps: 30
cameras:
  observation.images.head_color:
    topic: head_color
    size: [32, 24]
features:
  observation.state:
    - left_arm_state.jnt_pos
    - left_grip_state.jnt_pos
    - right_arm_state.jnt_pos
    - right_grip_state.jnt_pos
  action:
    - left_arm_ctrl.jnt_pos
    - left_grip_ctrl.jnt_pos
    - right_arm_ctrl.jnt_pos
    - right_grip_ctrl.jnt_pos
