"""Small ROS 2 bags of common robots. Each function writes one at `path`, and says what the right result is.

Unless a case says otherwise, a bag lasts 8 s and holds a 64x48 camera at 30 Hz, and joints that follow their commands
60 ms late. The report in brackets gave the set-up; the values are ours.
"""

from fractions import Fraction

import numpy as np
from rosbags.typesys import get_types_from_msg

from .cases import NONE, START_NS, STORE, floats, header, joints, jpeg, msg, point, ticks, write

POINT = "trajectory_msgs/JointTrajectoryPoint"
for name, text in {
    "control_msgs/msg/JointTrajectoryControllerState": "std_msgs/Header header\nstring[] joint_names\n"
    + "".join(f"{POINT} {f}\n" for f in ("reference", "feedback", "error", "output")),
    "body_msgs/msg/MotorState": "uint8 mode\nfloat32 q\nfloat32 dq\nfloat32 tau_est\nint16[2] temperature",
    "body_msgs/msg/MotorCmd": "uint8 mode\nfloat32 q\nfloat32 dq\nfloat32 tau\nfloat32 kp\nfloat32 kd",
    "body_msgs/msg/LowState": "uint32 tick\nbody_msgs/MotorState[35] motor_state\nuint32 crc",
    "body_msgs/msg/LowCmd": "uint8 mode_pr\nbody_msgs/MotorCmd[35] motor_cmd\nuint32 crc",
    "body_msgs/msg/HandCmd": "body_msgs/MotorCmd[] motor_cmd",
    "body_msgs/msg/HandState": "body_msgs/MotorState[] motor_state",
}.items():
    STORE.register(get_types_from_msg(text, name))

T = 8.0
SO = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
SIX = [f"joint{k}" for k in range(1, 7)]
UR = ["shoulder_pan_joint", "shoulder_lift_joint", "elbow_joint", "wrist_1_joint", "wrist_2_joint", "wrist_3_joint"]
FR = [f"fr3_joint{k}" for k in range(1, 8)]
NO_STAMP = -START_NS / 1e9
RNG = np.random.default_rng(0)


def arm(t, n=6):
    """Each joint swings at a pace of its own."""
    k = np.arange(n)
    return 0.3 * (k % 6) - 0.6 + 0.4 * np.sin((0.7 + 0.23 * (k % 11)) * t + k)


def grip(t):
    """1 is open. It closes at 3 s and opens at 6 s, in 0.4 s."""
    return float(1 - np.clip((t - 3) / 0.4, 0, 1) + np.clip((t - 6) / 0.4, 0, 1))


def scene(t):
    pixels = RNG.integers(90, 110, (48, 64, 3), np.uint8)
    pixels[:16, (x := int(t * 30) % 56) : x + 8] = 240
    return pixels


def camera(times=None, topic="/cam/image_raw/compressed", stamp=lambda t: t, delay=0.03):
    return [
        (
            t + delay + RNG.uniform(0, 0.003),
            topic,
            msg("sensor_msgs/CompressedImage", header(stamp(t)), "jpeg", np.frombuffer(jpeg(scene(t)), np.uint8)),
        )
        for t in (ticks(30, T) if times is None else times)
    ]


def state(topic="/joint_states", names=SIX, hz=100, lag=0.06, at=None):
    return joints(ticks(hz, T), topic, names, at or (lambda t: arm(t - lag, len(names))))


def target(topic="/joint_command", names=SIX):
    return state(topic, names, 50, 0)


def pose(t, xyz):
    return msg(
        "geometry_msgs/PoseStamped",
        header(t, "base"),
        msg(
            "geometry_msgs/Pose",
            msg("geometry_msgs/Point", *map(float, xyz)),
            msg("geometry_msgs/Quaternion", 1.0, 0.0, 0.0, 0.0),
        ),
    )


def twist(x, y=0.0, turn=0.0):
    return msg(
        "geometry_msgs/Twist",
        msg("geometry_msgs/Vector3", float(x), float(y), 0.0),
        msg("geometry_msgs/Vector3", 0.0, 0.0, float(turn)),
    )


def path_of(t, names, points):
    return msg("trajectory_msgs/JointTrajectory", header(t), names, points)


def controller_state(topic, names, reference, feedback, hz=100):
    return [
        (
            t + 0.001,
            topic,
            msg(
                "control_msgs/JointTrajectoryControllerState",
                header(t),
                names,
                point(reference(t), 0),
                point(feedback(t), 0),
                point(reference(t) - feedback(t), 0),
                point([], 0),
            ),
        )
        for t in ticks(hz, T)
    ]


def ur_speed_slider(path):
    """The speed slider is at 50%, so a path of 3.5 s takes 7 s. The action is the controller's own setpoint, which
    is in the bag; without that topic the export stops [Universal_Robots_ROS2_Driver 1129]."""

    def goal(s):
        return arm(0) + np.clip(s, 0, 3.5) * np.array([0.4, -0.3, 0.35, 0.2, -0.25, 0.3])

    def at(t):
        return goal((t - 0.3) / 2)

    write(
        path,
        camera()
        + state(names=UR, at=lambda t: at(t - 0.01))
        + controller_state("/scaled_joint_trajectory_controller/controller_state", UR, at, lambda t: at(t - 0.01))
        + [(t, "/speed_scaling_state_broadcaster/speed_scaling", msg("std_msgs/Float64", 50.0)) for t in ticks(100, T)]
        + [
            (
                0.3,
                "/scaled_joint_trajectory_controller/joint_trajectory",
                path_of(NO_STAMP, UR, [point(goal(s), s) for s in ticks(2, 3.6, 0.5)]),
            )
        ],
    )


def leader_with_relay(path):
    """A relay copies /leader/joint_states to the follower's controller. The state is the follower's 6 columns: the
    leader is not there when a policy runs [ros-physical-ai/demos 31]."""
    write(
        path,
        camera()
        + state("/follower/joint_states", SO)
        + state("/leader/joint_states", SO, lag=0)
        + [floats(t + 0.002, "/follower/forward_position_controller/commands", arm(t)) for t in ticks(50, T)],
    )


def gello_and_gripper(path):
    """The arm follows /gello/joint_states, and only the gripper's topic is named like a command. The action is the
    leader's joints and the gripper, and the state has no leader [franka_ros 250, gello_software 4]."""
    write(
        path,
        camera()
        + state("/franka/joint_states", FR, 200)
        + state("/gello/joint_states", FR, 25, 0)
        + state("/franka_gripper/joint_states", ["finger1", "finger2"], 15, at=lambda t: [0.04 * grip(t - 0.1)] * 2)
        + [(t, "/gripper/command", msg("std_msgs/Float32", grip(t))) for t in ticks(25, T)],
    )


def cartesian_target(path):
    """The arm follows PoseStamped on /target_pose. The action is that pose and the gripper [franka_ros2 178]."""
    write(
        path,
        camera()
        + state(names=FR)
        + [(t + 0.001, "/current_pose", pose(t, 0.2 * arm(t - 0.06, 3))) for t in ticks(100, T)]
        + [(t + 0.001, "/target_pose", pose(t, 0.2 * arm(t, 3))) for t in ticks(50, T)]
        + [floats(t, "/gripper_position_controller/commands", [grip(t)]) for t in ticks(50, T)],
    )


def humanoid_lowcmd(path):
    """35 motors and a hand, in lists of structs. State and action are their q, never a checksum or a gain [jsk_robot
    1947]."""

    def now(t, n):
        return [msg("body_msgs/MotorState", 1, float(q), 0.0, 0.1, np.array([40, 41], "i2")) for q in arm(t - 0.06, n)]

    def goal(t, n):
        return [msg("body_msgs/MotorCmd", 1, float(q), 0.0, 0.0, 40.0, 1.0) for q in arm(t, n)]

    rows = camera()
    for t in ticks(50, T):
        rows += [
            (t, "/lowstate", msg("body_msgs/LowState", int(t * 1e3), now(t, 35), int(RNG.integers(2**32)))),
            (t, "/lowcmd", msg("body_msgs/LowCmd", 0, goal(t, 35), int(RNG.integers(2**32)))),
            (t, "/dex3/left/state", msg("body_msgs/HandState", now(t, 7))),
            (t, "/dex3/left/cmd", msg("body_msgs/HandCmd", goal(t, 7))),
        ]
    write(path, rows)


def gripper_by_action_server(path):
    """The gripper gets its goals through an action server, so no topic has them. Its action is its next state
    [ros_kortex 80]."""
    write(
        path,
        camera() + state(names=[*SIX, "finger_joint"], at=lambda t: [*arm(t - 0.06), 0.8 * (1 - grip(t))]) + target(),
    )


def zeros_in_between(path):
    """A second publisher sends zeros at 10 Hz for the driver's joints. No row has them, or the export stops
    [xarm_ros2 78]."""
    write(
        path,
        camera(ticks(29.97, T, 0.004))
        + state(hz=50)
        + target()
        + joints(ticks(10.03, T, 0.0121), names=SIX[::-1], at=lambda t: np.zeros(6)),
    )


def usb_cam_stamps_200(path):
    """One of two cameras has stamps 0.2 s behind, though both deliver in 30 ms. The export asks which to believe;
    with `clock: arrival`, a row's pictures are of one moment [usb_cam 385]."""
    write(path, camera(stamp=lambda t: t - 0.2) + camera(topic="/wrist/compressed") + state() + target())


def servo_pauses_for_gripper(path):
    """Servo's unnamed arm command pauses while the arm stands and the gripper, a seventh joint of /joint_states with
    a command of its own, closes. Nothing is lost: fit, 240 rows [Universal_Robots_ROS2_Driver 630, 1352]."""

    def own(t):
        return t - np.clip(t - 2.5, 0, 2)

    write(
        path,
        camera()
        + state(
            names=[*UR, "robotiq_85_left_knuckle_joint"], at=lambda t: [*arm(own(t - 0.06)), 0.8 * (1 - grip(t - 0.1))]
        )
        + [floats(t, "/forward_position_controller/commands", arm(own(t))) for t in ticks(100, T) if not 2.5 < t < 4.5]
        + [floats(t, "/gripper_controller/commands", [0.8 * (1 - grip(t))]) for t in ticks(50, T)],
    )


def mobile_slow_wheels(path):
    """Wheels and arm share /joint_states. The arm's unnamed command pauses while the arm stands and the base drives
    on /cmd_vel. Nothing is lost: fit, 240 rows [clearpath_robot 222]."""
    names = [*SIX, "left_wheel", "right_wheel"]

    def x(t):
        return 0.3 * np.clip(t - 3, 0, 2)

    def own(t):
        return t - np.clip(t - 2.5, 0, 3)

    write(
        path,
        camera()
        + state(names=names, hz=50, at=lambda t: [*arm(own(t - 0.06)), x(t) / 0.098, x(t) / 0.098])
        + [(t, "/cmd_vel", twist(0.3 * (3 <= t < 5))) for t in ticks(20, T)]
        + [floats(t, "/arm_controller/commands", arm(own(t))) for t in ticks(50, T) if not 2.52 < t < 5.5],
    )


def steady_20_on_30_timer(path):
    """A 20 fps camera is read by a 30 Hz timer, which looks like loss. The finding names `hz`; with `hz: 20` it is
    fit, with 160 rows [lerobot 1356]."""
    write(path, camera(np.ceil(ticks(20, T, 0.004) * 30) / 30) + state() + target())


def degrees(path):
    """Joints are in degrees, as LeRobot's SO-101 gives them, at 30 Hz and at an ordinary pace. Fit [lerobot 3193]."""

    def at(t):
        return np.round(np.degrees(arm(t)) / 0.088) * 0.088

    write(path, camera() + state(names=SO, hz=30, at=lambda t: at(t - 0.1)) + state("/joint_command", SO, 30, at=at))


def mobile_manipulator(path):
    """Wheels of radius 0.098 m and an arm share /joint_states, and the base drives at 1.2 m/s. A wheel that turns
    steadily is no jump: fit. The first second, before /cmd_vel, is lost, so that must not be said to cost no row
    [clearpath_robot 222]."""
    names = [*SIX, "left_wheel", "right_wheel"]

    def x(t):
        return 1.2 * np.clip(t - 1, 0, 2)

    rows = [
        (
            t + 0.001,
            "/joint_states",
            msg(
                "sensor_msgs/JointState",
                header(t),
                names,
                np.array([*arm(t - 0.06), x(t) / 0.098, x(t) / 0.098]),
                np.zeros(8),
                np.full(8, np.nan),
            ),
        )
        for t in ticks(50, T)
    ]
    rows += [(t, "/cmd_vel", twist(1.2 * (t < 3))) for t in ticks(20, 3.06, 1)]
    write(path, camera() + rows + target())


def ten_minutes(path):
    """A healthy take of 10 minutes, whose camera clock drifts by 50 ppm. The drift is corrected, so it is fit, with
    a note [realsense-ros 639]."""
    write(
        path,
        camera(ticks(29.97, 600), stamp=lambda t: t * 1.00005)
        + joints(ticks(50, 600), names=SIX, at=lambda t: arm(t - 0.06))
        + joints(ticks(30, 600), "/joint_command", SIX, arm),
    )


def one_arm_rests(path):
    """The left arm stands until its first command at 5 s. Until then its action is its state: 240 rows, fit
    [IsaacTeleop 790]."""
    write(
        path,
        camera()
        + state("/right/joint_states")
        + target("/right/joint_command")
        + state("/left/joint_states", at=lambda t: arm(max(t - 0.06, 5)))
        + joints(ticks(50, T, 5), "/left/joint_command", SIX, arm),
    )


def gripper_reports_while_moving(path):
    """The gripper's joint is on /joint_states only while it moves. With `on_change` it holds in between, and the
    approach keeps its rows [xarm_ros 151]."""
    moving = [t for t in ticks(20, T, 0.003) if 3 <= t <= 3.5 or 6 <= t <= 6.5]
    write(
        path, camera() + state() + target() + joints(moving, names=["drive_joint"], at=lambda t: [0.85 * (1 - grip(t))])
    )


def piper_unnamed(path):
    """Piper's targets have the name list [''], seven positions and no stamp. The action has seven columns [piper_ros
    29]."""
    write(
        path,
        camera()
        + state("/joint_states_single", [*SIX, "gripper"], 200)
        + [
            (t, "/joint_command", msg("sensor_msgs/JointState", header(NO_STAMP), [""], arm(t, 7), NONE, NONE))
            for t in ticks(50, T)
        ],
    )


def franka_uneven(path):
    """The arm's joints are on /franka/joint_states and again on /joint_states. The state has each once [franka_ros
    230]."""
    times = [t for t in ticks(1000, T) if RNG.random() < 0.65]
    write(
        path,
        camera()
        + joints(times, "/franka/joint_states", FR, lambda t: arm(t - 0.06, 7))
        + target(names=FR)
        + state("/joint_states", [*FR, "finger"], 30, at=lambda t: [*arm(t - 0.07, 7), 0.04 * grip(t)]),
    )


def servo_both_levels(path):
    """MoveIt Servo's input twist and its joint output are both recorded. The action is one of them
    [Universal_Robots_ROS2_Driver 630]."""
    write(
        path,
        camera()
        + state(names=UR)
        + [floats(t, "/forward_position_controller/commands", arm(t)) for t in ticks(100, T)]
        + [
            (
                t + 0.001,
                "/servo_node/delta_twist_cmds",
                msg("geometry_msgs/TwistStamped", header(t), twist(*np.cos(t + np.arange(3)))),
            )
            for t in ticks(50, T)
        ],
    )


def raw_and_compressed(path):
    """`ros2 bag record -a` holds one camera as image_raw and as image_raw/compressed. The set has it once."""
    write(
        path,
        camera()
        + state()
        + target()
        + [
            (t + 0.03, "/cam/image_raw", msg("sensor_msgs/Image", header(t), 48, 64, "rgb8", 0, 192, scene(t).ravel()))
            for t in ticks(30, T)
        ],
    )


def follower_catches_up(path):
    """The leader rests for 1.2 s, so its unnamed command (five of six joints) is silent while the follower travels
    onto it. Fit [a real SO-101 take]."""

    def goal(t):
        return arm(max(t, 1.2), 5)

    write(
        path,
        camera()
        + state(names=SO, at=lambda t: [*(goal(t - 0.06) - 0.6 * max(0, 1 - t / 0.6)), 0.1])
        + [floats(t, "/arm_controller/commands", goal(t)) for t in [0, *ticks(30, T, 1.21)]],
    )


def sensor_dies_at_once(path):
    """A 100 Hz force sensor stops after 9 messages. With /wrench.force in the recipe, the export stops, as it does
    after 10."""

    def force(t):
        return msg(
            "geometry_msgs/WrenchStamped",
            header(t),
            msg("geometry_msgs/Wrench", *(msg("geometry_msgs/Vector3", float(t), 0.0, 0.0),) * 2),
        )

    write(path, camera() + state() + target() + [(t + 0.001, "/wrench", force(t)) for t in ticks(100, 0.09)])


def clock_set_forward(path):
    """After 2 s the computer learns the date, 30 days on. `check` answers at once and in little memory, the rest of
    the folder is still checked, and a trim to either side gives that side's rows."""

    def times(hz):
        return [t + 30 * 86400 * (t > 2) for t in ticks(hz, 4)]

    def at(t):
        return arm(t % 86400)

    write(path, camera(times(30)) + joints(times(100), names=SIX, at=at) + joints(times(50), "/joint_command", SIX, at))


def h264_packet_lost(path):
    """Packet 35 of an H.264 camera with a keyframe each second is not in the bag. Pictures 36 to 59 build on it, and
    are in no row."""
    import av

    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 96, 96, "yuv420p", Fraction(1, 30)
    encoder.options = {"tune": "zerolatency", "g": "30", "x264-params": "scenecut=0"}
    wall = RNG.integers(0, 255, (24, 160, 1), np.uint8).repeat(4, 0).repeat(4, 1).repeat(3, 2)
    rows = joints(ticks(100, 3), names=SIX, at=lambda t: arm(t - 0.06)) + joints(
        ticks(50, 3), "/joint_command", SIX, arm
    )
    for k in range(90):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(wall[:, 5 * k : 5 * k + 96]), "rgb24").reformat(
            format="yuv420p"
        )
        frame.pts = k
        packet = np.frombuffer(b"".join(map(bytes, encoder.encode(frame))), np.uint8)
        rows += [
            (k / 30 + 0.004, "/cam/compressed", msg("sensor_msgs/CompressedImage", header(k / 30), "h264", packet))
        ] * (k != 35)
    write(path, rows)


def rejected_empty_path(path):
    """The controller rejects an empty trajectory at 1 s and goes on with the one before. So does the action, to 1.0."""
    topic = "/arm_controller/joint_trajectory"
    write(
        path,
        camera()
        + state(at=lambda t: [np.interp(t, [0.2, 3.2], [0, 1])] * 6)
        + [(0.2, topic, path_of(NO_STAMP, SIX, [point([1.0] * 6, 3)])), (1.0, topic, path_of(NO_STAMP, SIX, []))],
    )
