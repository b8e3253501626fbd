"""A ROS 2 robot made of real rclpy publishers. It runs in a ROS peer's Python, as a program or imported.

ros_robot.py PART...: publishes those parts until it is stopped. The shoulder's angle is its stamp, in seconds modulo
1000, so that a reader can tell whether rows are aligned.
"""

import array
import sys
import time

import numpy as np
import rclpy
from builtin_interfaces.msg import Time
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Header, String

RELIABLE = QoSProfile(depth=100)
BEST_EFFORT = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DESCRIPTION = '<robot name="test"/>'
SIMULATED_SPEED = 0.5


def header(ts_ns, frame="base"):
    return Header(stamp=Time(sec=ts_ns // 10**9, nanosec=ts_ns % 10**9), frame_id=frame)


def angle(ts_ns):
    return ts_ns % 10**12 / 1e9


def joints(ts_ns, **positions):
    return JointState(header=header(ts_ns), name=list(positions), position=[*map(float, positions.values())])


def image(ts_ns, pixels):
    height, width, _ = pixels.shape
    data = array.array("B", pixels.tobytes())
    return Image(header=header(ts_ns), height=height, width=width, encoding="rgb8", step=3 * width, data=data)


def picture(ts_ns):
    pixels = np.full((48, 64, 3), ts_ns // 10**7 % 200, np.uint8)
    pixels[:16] = (200, 60, 30)
    return image(ts_ns, pixels)


# Part → topic, type, quality of service, rate (0: once), message for a stamp
PARTS = {
    "arm": ("/joint_states", JointState, RELIABLE, 100, lambda t: joints(t, shoulder=angle(t), elbow=angle(t) + 1)),
    "finger": ("/joint_states", JointState, BEST_EFFORT, 20, lambda t: joints(t, finger=angle(t) / 1000)),
    "command": ("/joint_command", JointState, RELIABLE, 50, lambda t: joints(t, shoulder=angle(t), elbow=angle(t) + 1)),
    "camera": ("/cam/image_raw", Image, RELIABLE, 30, picture),
    "description": ("/robot_description", String, LATCHED, 0, lambda t: String(data=DESCRIPTION)),
    "calibration": ("/cam/camera_info", CameraInfo, LATCHED, 0, lambda t: CameraInfo(header=header(t), width=64)),
    "clock": ("/clock", Clock, BEST_EFFORT, 100, lambda t: Clock(clock=header(t).stamp)),
}


def main(names):
    rclpy.init()
    node, started_ns = rclpy.create_node("robot"), time.time_ns()

    def now_ns():
        return round((time.time_ns() - started_ns) * SIMULATED_SPEED) if "clock" in names else time.time_ns()

    def start(topic, kind, qos, hz, make):
        publisher = node.create_publisher(kind, topic, qos)
        publisher.publish(make(now_ns()))
        if hz:
            node.create_timer(1 / hz, lambda: publisher.publish(make(now_ns())))

    for name in names:
        start(*PARTS[name])
    print("publishing", flush=True)
    rclpy.spin(node)


if __name__ == "__main__":
    main(sys.argv[1:])
