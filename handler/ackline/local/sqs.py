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
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from ackline.model.stack import queue_name

TARGET = "AmazonSQS"

_LONGEST_POLL = 20
_LOOK_AGAIN = 0.25  # nothing announces the end of a delay or a visibility timeout
_PER_MESSAGE = ("SendMessage", "SendMessageBatch", "ReceiveMessage")

_lock = threading.Lock()  # moto keeps one set of queues for the whole process


class SerialSqs:
    """A WSGI application round moto's, for SQS's JSON protocol."""

    def __init__(self, moto: WSGIApplication) -> None:
        self._moto = moto
        self._changed: defaultdict[str, threading.Condition] = defaultdict(lambda: threading.Condition(_lock))

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        from werkzeug.wrappers import Request, Response

        request = Request(environ).get_json(force=True)
        action = environ["HTTP_X_AMZ_TARGET"].removeprefix(f"{TARGET}.")
        receiving = action == "ReceiveMessage"
        wait = 0
        if receiving and request.get("WaitTimeSeconds") in range(_LONGEST_POLL + 1):  # moto refuses the rest
            wait, request["WaitTimeSeconds"] = request["WaitTimeSeconds"], 0
        body = json.dumps(request).encode()
        give_up = time.monotonic() + wait

        with _lock:
            changed = self._changed[queue_name(request.get("QueueUrl", ""))]
            reply = Response("{}")
            while not (receiving and _hung_up(environ["werkzeug.socket"])):
                anew = {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
                with _uncounted() if action in _PER_MESSAGE else nullcontext():
                    reply = Response.from_app(self._moto, environ | anew, buffered=True)
                left = give_up - time.monotonic()
                if left <= 0 or reply.status_code != 200 or json.loads(reply.data).get("Messages"):
                    break
                changed.wait(min(left, _LOOK_AGAIN))
            if not receiving:
                changed.notify_all()
        return reply(environ, start_response)


@contextmanager
def _uncounted() -> Iterator[None]:
    """moto counts a whole queue whenever it reads one of its settings, which it does for each message."""
    from moto.sqs.models import Queue

    names = Queue.BASE_ATTRIBUTES
    Queue.BASE_ATTRIBUTES = [name for name in names if not name.startswith("ApproximateNumber")]
    try:
        yield
    finally:
        Queue.BASE_ATTRIBUTES = names


def _hung_up(client: socket.socket) -> bool:
    client.setblocking(False)
    try:
        return not client.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    finally:
        client.setblocking(True)
