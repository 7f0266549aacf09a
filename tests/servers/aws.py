"""moto, behind a check of each request's signature by botocore's own signer.

Usage: aws.py KEYS, where KEYS is a JSON list of the keys that may sign. It prints its port.
moto can check signatures too, but gets those of S3 wrong when a URL has an escape in it.
"""

import hashlib
import io
import json
import logging
import re
import sys

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

KEYS = {keys["AccessKeyId"]: keys for keys in json.loads(sys.argv[1])}
SIGNATURE = r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/(.+)/(.+)/aws4_request, SignedHeaders=(.+), Signature=(\w+)"
REFUSAL = "<ErrorResponse><Error><Code>SignatureDoesNotMatch</Code><Message/></Error></ErrorResponse>"
moto = DomainDispatcherApplication(create_backend_app)


def is_signed(request):
    found = re.fullmatch(SIGNATURE, request.headers.get("Authorization", ""))
    if not found or found[1] not in KEYS:
        return False
    identifier, region, service, names, signature = found.groups()
    keys = KEYS[identifier]
    stated = request.headers.get("X-Amz-Content-Sha256", "UNSIGNED")
    if "UNSIGNED" not in stated and stated != hashlib.sha256(request.get_data()).hexdigest():
        return False
    if request.headers.get("X-Amz-Security-Token") != keys.get("SessionToken"):
        return False
    headers = {name: request.headers[name] for name in names.split(";")}
    url = f"http://{request.host}{request.environ['RAW_URI']}"
    signed = AWSRequest(request.method, url, headers, request.get_data())
    signed.context["timestamp"] = headers["x-amz-date"]
    kind = S3SigV4Auth if service == "s3" else SigV4Auth
    signer = kind(Credentials(identifier, keys["SecretAccessKey"]), service, region)
    return signature == signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed)


def application(environ, start_response):
    request = Request(environ)
    body = request.get_data()
    if not is_signed(request):
        return Response(REFUSAL, 403)(environ, start_response)
    return moto(environ | {"wsgi.input": io.BytesIO(body)}, start_response)


logging.disable()
server = make_server("127.0.0.1", 0, application, threaded=True)
print(server.server_port, flush=True)
server.serve_forever()
