"""Message types that the ROS peers lack, for a program in a peer's Python.

Compiling a type takes minutes. So each of these renames the type support of a standard type that no test uses, and is
published as bytes. The graph and the wire are then those of the real type.
"""

import ctypes
import sys
import time
from types import SimpleNamespace

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from std_msgs.msg import Int8MultiArray, Int16MultiArray

from tests.support import cases

STORE = get_typestore(Stores.ROS2_JAZZY)
STORE.register(get_types_from_msg("string held\nstring[] joint_names\nfloat64[] force", "lab_msgs/msg/Grip"))


class Names(ctypes.Structure):
    """The start of message_type_support_callbacks_t."""

    _fields_ = [("namespace", ctypes.c_char_p), ("name", ctypes.c_char_p)]


class TypeSupport(ctypes.Structure):
    """The start of rosidl_message_type_support_t."""

    _fields_ = [("identifier", ctypes.c_char_p), ("names", ctypes.POINTER(Names))]


def install(package, name, fields, donor):
    donor.__class__.__import_type_support__()
    library = ctypes.CDLL(f"{sys.prefix}/lib/libstd_msgs__rosidl_typesupport_fastrtps_c.so")
    handle = library[f"rosidl_typesupport_fastrtps_c__get_message_type_support_handle__std_msgs__msg__{donor.__name__}"]
    handle.restype = ctypes.POINTER(TypeSupport)
    names = Names(f"{package}::msg".encode(), name.encode())
    handle().contents.names[0] = names
    members = {"get_fields_and_field_types": staticmethod(lambda: fields), "full_name": f"{package}/msg/{name}"}
    kind = type(donor)(name, (donor,), members | {"kept_alive": names})
    sys.modules[f"{package}.msg"] = SimpleNamespace(**{name: kind})
    return kind


GRIP_FIELDS = {"held": "string", "joint_names": "sequence<string>", "force": "sequence<double>"}
Grip = install("lab_msgs", "Grip", GRIP_FIELDS, Int8MultiArray)
TFMessage = install(
    "tf2_msgs", "TFMessage", {"transforms": "sequence<geometry_msgs/TransformStamped>"}, Int16MultiArray
)


def encode(kind, *fields):
    return bytes(STORE.serialize_cdr(STORE.types[kind.full_name](*fields), kind.full_name))


def transforms(child, x):
    return encode(TFMessage, [cases.transform(time.time() - cases.START_NS / 1e9, child, float(x))])
