"""A ROS 2 robot that obeys five kinds of command and protects nothing. It runs in a ROS peer's Python.

It prints each command as a line of JSON. With the argument `operator`, it is instead a person who sends all five.
"""

import json
import math
import sys
import time

import rclpy
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Twist, Vector3
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from .ros_robot import RELIABLE, header, joints, picture

TYPES = {
    "/arm/command": JointState,
    "/gripper/command": Float64MultiArray,
    "/head/trajectory": JointTrajectory,
    "/tool/command": PoseStamped,
    "/cmd_vel": Twist,
}


def pose(x, turn, frame):
    rotation = Quaternion(x=0.0, y=0.0, z=math.sin(turn / 2), w=math.cos(turn / 2))
    return PoseStamped(header=header(time.time_ns(), frame), pose=Pose(position=Point(x=x), orientation=rotation))


def robot(node):
    place = dict.fromkeys(("elbow", "finger", "pan", "shoulder"), 0.0)
    tool = [pose(0.0, 0.0, "base")]

    def obey(topic, message):
        if isinstance(message, PoseStamped):
            tool[0], said = message, {"x": message.pose.position.x, "frame": message.header.frame_id}
        elif isinstance(message, Twist):
            said = {"forward": message.linear.x, "turn": message.angular.z, "sideways": message.linear.y}
        elif isinstance(message, JointTrajectory):
            (point,) = message.points
            said = dict(zip(message.joint_names, point.positions, strict=True))
        else:
            names, numbers = (
                (message.name, message.position) if hasattr(message, "name") else (["finger"], message.data)
            )
            said = dict(zip(names, numbers, strict=True))
        place.update({name: value for name, value in said.items() if name in place})
        print(json.dumps([topic, said]), flush=True)

    for topic, kind in TYPES.items():
        node.create_subscription(kind, topic, lambda message, topic=topic: obey(topic, message), RELIABLE)
    states, poses, camera = (
        node.create_publisher(kind, topic, RELIABLE)
        for kind, topic in ((JointState, "/joint_states"), (PoseStamped, "/tool/pose"), (Image, "/cam/image_raw"))
    )

    def report():
        states.publish(joints(time.time_ns(), **place))
        poses.publish(PoseStamped(header=header(time.time_ns()), pose=tool[0].pose))

    node.create_timer(1 / 50, report)
    node.create_timer(1 / 20, lambda: camera.publish(picture(time.time_ns())))


def operator(node):
    publishers = [node.create_publisher(kind, topic, RELIABLE) for topic, kind in TYPES.items()]

    def command():
        now_ns = time.time_ns()
        wave = 0.3 * math.sin(now_ns / 0.5e9)
        point = JointTrajectoryPoint(positions=[wave / 3], time_from_start=Duration(nanosec=25_000_000))
        messages = (
            joints(now_ns, shoulder=wave, elbow=-2 * wave),
            Float64MultiArray(data=[wave / 2]),
            JointTrajectory(joint_names=["pan"], points=[point]),
            pose(wave / 4, wave, "base"),
            Twist(linear=Vector3(x=wave), angular=Vector3(z=wave / 2)),
        )
        for publisher, message in zip(publishers, messages, strict=True):
            publisher.publish(message)

    node.create_timer(1 / 40, command)


if __name__ == "__main__":
    rclpy.init()
    node = rclpy.create_node("_".join(["stand_in", *sys.argv[1:]]))
    (operator if sys.argv[1:] else robot)(node)
    print("publishing", flush=True)
    rclpy.spin(node)
