"""moto's SQS, made safe for several clients at once.

Left alone, it loses a message that is sent while another is deleted, spins while a FIFO group is busy, and gives
messages to a long poll whose client has gone. So its calls go one at a time, and long polls wait out here.
"""

import io
import json
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from ackline.model.stack import queue_name

TARGET = "AmazonSQS"

_LONGEST_POLL = 20
_LOOK_AGAIN = 0.25  # nothing announces the end of a delay or a visibility timeout


class SerialSqs:
    """A WSGI application round moto's, for SQS's JSON protocol."""

    def __init__(self, moto: WSGIApplication) -> None:
        from moto.sqs.models import SQSBackend

        SQSBackend.is_message_valid_based_on_retention_period = _is_retained  # type: ignore[method-assign, assignment]
        self._moto = moto
        self._lock = threading.Lock()
        self._changed: defaultdict[str, threading.Condition] = defaultdict(lambda: threading.Condition(self._lock))

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        from werkzeug.wrappers import Request, Response

        request = Request(environ).get_json(force=True)
        receiving = environ["HTTP_X_AMZ_TARGET"] == f"{TARGET}.ReceiveMessage"
        wait = 0
        if receiving and request.get("WaitTimeSeconds") in range(_LONGEST_POLL + 1):  # moto refuses the rest
            wait, request["WaitTimeSeconds"] = request["WaitTimeSeconds"], 0
        body = json.dumps(request).encode()
        give_up = time.monotonic() + wait

        with self._lock:
            changed = self._changed[queue_name(request.get("QueueUrl", ""))]
            while True:
                anew = {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
                reply = Response.from_app(self._moto, environ | anew, buffered=True)
                left = give_up - time.monotonic()
                if left <= 0 or reply.status_code != 200 or json.loads(reply.data).get("Messages"):
                    break
                changed.wait(min(left, _LOOK_AGAIN))
                if _hung_up(environ["werkzeug.socket"]):
                    break
            if not receiving:
                changed.notify_all()
        return reply(environ, start_response)


def _is_retained(backend: Any, queue: str, message: Any) -> bool:
    """moto's own check counts the whole queue a dozen times for each message, which makes a deep queue crawl."""
    kept_for = float(backend.get_queue(queue).message_retention_period)
    return bool(time.time() < message.sent_timestamp / 1000 + kept_for)


def _hung_up(client: socket.socket) -> bool:
    client.setblocking(False)
    try:
        return not client.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    finally:
        client.setblocking(True)
