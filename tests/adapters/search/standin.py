"""Titan and S3 Vectors on loopback. Each request and reply is checked against botocore's service model."""

import json
import math
import zlib
from functools import cache

import botocore.session
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from botocore.validate import ParamValidator

PAGE = 3


def bag_of_words(text, dimensions):
    counts = [0.0] * dimensions
    for word in text.lower().split() or [""]:
        counts[zlib.crc32(word.encode()) % dimensions] += 1
    length = math.hypot(*counts)
    return [count / length for count in counts]


@cache
def operation(name):
    return botocore.session.get_session().get_service_model("s3vectors").operation_model(name)


def too_long(value, shape):
    """botocore's validator checks each minimum, and no maximum."""
    if isinstance(value, str | list) and len(value) > shape.metadata.get("max", math.inf):
        return True
    if shape.type_name == "list":
        return any(too_long(each, shape.member) for each in value)
    return any(too_long(value[name], member) for name, member in getattr(shape, "members", {}).items() if name in value)


def error(status, code, message):
    return web.json_response({"message": message}, status=status, headers={"x-amzn-errortype": code})


class VectorServices:
    def __init__(self):
        self.place = ("prod-vectors", "search")
        self.vectors = {}
        self.embedded = []
        self.faults = []
        self.titan_reply = None

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/model/amazon.titan-embed-text-v2:0/invoke", self._invoke)
        app.router.add_post("/{operation}", self._serve)
        self._server = Server(app, host="127.0.0.1")
        await self._server.start_server()
        self.endpoint = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *_):
        await self._server.close()

    async def _invoke(self, request):
        if self.titan_reply:
            return self.titan_reply()
        body = await request.json()
        text = body["inputText"]
        tokens = len(text.encode())  # the most that a tokenizer can make of it
        if set(body) != {"inputText", "dimensions", "normalize"} or not 0 < tokens <= 8192:
            return error(400, "ValidationException", "Too many input tokens, or a malformed request")
        self.embedded.append(text)
        return web.json_response({"embedding": bag_of_words(text, body["dimensions"]), "inputTextTokenCount": tokens})

    async def _serve(self, request):
        model, params = operation(request.match_info["operation"]), await request.json()
        self._check(params, model.input_shape)
        if (params["vectorBucketName"], params["indexName"]) != self.place:
            return error(404, "NotFoundException", "The specified index could not be found")
        reply = getattr(self, model.name)(params) or {}
        self._check(reply, model.output_shape)
        return web.json_response(reply)

    def _check(self, value, shape):
        report = ParamValidator().validate(value, shape)
        if report.has_errors() or too_long(value, shape):
            self.faults.append(f"{shape.name}: {report.generate_report() or 'too long'}")

    def PutVectors(self, params):
        for vector in params["vectors"]:
            data, metadata = vector["data"]["float32"], vector["metadata"]
            if len(data) != 512 or not any(data) or set(metadata) != {"entry"} or len(json.dumps(metadata)) > 40_000:
                self.faults.append(f"S3 Vectors would refuse {vector['key']}")
            self.vectors[vector["key"]] = data

    def DeleteVectors(self, params):
        for key in params["keys"]:
            self.vectors.pop(key, None)

    def QueryVectors(self, params):
        point = params["queryVector"]["float32"]
        ranked = sorted((math.dist(point, data) ** 2 / 2, key) for key, data in self.vectors.items())[: params["topK"]]
        start = int(params.get("nextToken", 0))
        page = [
            {"key": key} | ({"distance": distance} if params.get("returnDistance") else {})
            for distance, key in ranked[start : start + PAGE]
        ]
        more = {"nextToken": str(start + PAGE)} if start + PAGE < len(ranked) else {}
        return {"vectors": page, "distanceMetric": "cosine", **more}
