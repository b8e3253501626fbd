"""Receives one ROS 2 topic as raw bytes, with whatever quality of service its publishers offer."""

import time
from contextlib import suppress
from typing import Any, NamedTuple

from ..errors import DataError
from .definitions import definition_of, message_class
from .loss import LossCounter
from .roles import can_latch
from .types import IMAGE_TYPES, CdrDecoder

# What the middleware holds between two polls: about two seconds of a camera, or of a robot at 1 kHz.
_BULKY_DEPTH, _DEPTH = 60, 2000
_BULKY_TYPES = (*IMAGE_TYPES, "sensor_msgs/msg/PointCloud2")
_RESEND_NS = 500_000_000  # how long a reliable copy may take to follow the best-effort one that was lost


class Offer(NamedTuple):
    reliable: bool
    latched: bool


# For a publisher yet to come. It is ROS's default, and one that sends once and exits is gone before it can be matched.
_USUAL_OFFER = Offer(reliable=True, latched=False)


class Received(NamedTuple):
    received_ns: int  # Unix time
    payload: bytes


class Subscriber:
    """Holds a subscription for each kind of offer, since a reliable one does not hear a best-effort publisher."""

    def __init__(self, node: Any, topic: str, type_name: str) -> None:
        self.topic = topic
        try:
            self._class = message_class(type_name)
            self.decoder = CdrDecoder(type_name, definition_of(self._class))
        except DataError as error:
            raise DataError(f"{topic}: {error}") from None
        self.offers: set[Offer] = set()
        self.is_numbered = False  # whether a message had a sequence number; on Cyclone DDS and Humble none has
        self.is_shared = False  # whether it has several publishers
        self._node = node
        self._subscriptions: dict[Offer, Any] = {}
        self._publishers: set[bytes] = set()  # all that there have been
        self._recent: dict[tuple[int, int | None], None] = {}
        self._loss = LossCounter(self._count_publishers)
        self.follow_publishers()

    @property
    def is_latched(self) -> bool:
        return any(offer.latched for offer in self.offers)

    @property
    def is_matched(self) -> bool:
        # Humble cannot count a subscription's publishers.
        with suppress(AttributeError):
            return all(self._subscriptions[offer].get_publisher_count() for offer in self.offers)
        return True

    def _endpoints(self) -> list[Any]:
        found = self._node.get_publishers_info_by_topic(self.topic)
        endpoints = [endpoint for endpoint in found if endpoint.topic_type == self.decoder.type]
        self._publishers.update(bytes(endpoint.endpoint_gid) for endpoint in endpoints)
        self.is_shared = len(endpoints) > 1
        return endpoints

    def _count_publishers(self) -> tuple[int, int]:
        return len(self._endpoints()), len(self._publishers)

    def follow_publishers(self) -> None:
        from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

        self.offers = {
            Offer(
                endpoint.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                endpoint.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL and can_latch(self.decoder.type),
            )
            for endpoint in self._endpoints()
        }
        wanted = self.offers or {_USUAL_OFFER}
        if self._subscriptions and not self.offers:
            return
        for offer in self._subscriptions.keys() - wanted:
            # One that also hears the publishers who came instead stays, until their own subscription has had time.
            if wanted <= self._subscriptions.keys() and self.is_matched:
                self._node.destroy_subscription(self._subscriptions.pop(offer))
        for offer in wanted - self._subscriptions.keys():
            profile = QoSProfile(
                depth=_BULKY_DEPTH if self.decoder.type in _BULKY_TYPES else _DEPTH,
                reliability=ReliabilityPolicy.RELIABLE if offer.reliable else ReliabilityPolicy.BEST_EFFORT,
                durability=DurabilityPolicy.TRANSIENT_LOCAL if offer.latched else DurabilityPolicy.VOLATILE,
            )
            self._subscriptions[offer] = self._node.create_subscription(
                self._class, self.topic, lambda _: None, profile, raw=True
            )

    def take(self) -> list[Received]:
        """What has come since the last call. An executor would cost several times as much for each message."""
        taken = []
        for subscription in self._subscriptions.values():
            with subscription.handle:
                for _ in range(_DEPTH):  # a flood must not starve the other topics
                    if not (message := subscription.handle.take_message(self._class, True)):
                        break
                    taken.append(message)
        if len(self._subscriptions) > 1:
            taken.sort(key=_sent_ns)
        return [self._receive(payload, info) for payload, info in taken if self._is_new(info)]

    def _is_new(self, info: dict[str, Any]) -> bool:
        """Two subscriptions may both hear a publisher, and a new one hears a latched message again."""
        identity = (info["source_timestamp"], info.get("publication_sequence_number"))
        if identity in self._recent and info["source_timestamp"]:
            return False
        if len(self._recent) >= 2 * _DEPTH:
            self._recent = dict.fromkeys(list(self._recent)[_DEPTH:])
        self._recent[identity] = None
        return True

    def _receive(self, payload: bytes, info: dict[str, Any]) -> Received:
        received_ns = info["received_timestamp"] or time.time_ns()  # not every middleware tells
        publisher = (info.get("publisher_gid") or {}).get("data")
        if number := info.get("publication_sequence_number"):
            self.is_numbered = True
            self._loss.note(number, publisher, received_ns)
        return Received(received_ns, payload)

    def newly_lost(self) -> int:
        return self._loss.settle(time.time_ns() - (_RESEND_NS if len(self._subscriptions) > 1 else 0))


def _sent_ns(message: tuple[bytes, dict[str, Any]]) -> int:
    _, info = message
    return int(info["source_timestamp"])
