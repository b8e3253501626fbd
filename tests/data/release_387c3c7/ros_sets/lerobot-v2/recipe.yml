fps: 30
cameras:
  observation.images.front_image_raw:
    topic: /front/image_raw
features:
  observation.state:
    - joint_states.jnt_pos
  action:
    - arm/joint_trajectory.jnt_pos
