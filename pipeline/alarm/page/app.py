"""The page's routes. Its addresses are all relative, so that it works below any path of a proxy."""

import mimetypes
import uuid
from typing import TypeVar

import msgspec
from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from pipeline.alarm.folder import StoredAlarm
from pipeline.alarm.page import access, views
from pipeline.alarm.pictures import LARGE_SIDE
from pipeline.alarm.site import Site
from pipeline.alarm.zones import MOST_ZONES, is_zone
from pipeline.errors import describe
from pipeline.video.overlay import jpeg

Body = TypeVar("Body")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",  # no other site may embed the pictures
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and browsers then refuse a module


def create_app(site: Site, token: str | None) -> Flask:
    app = Flask(__name__)
    start = uuid.uuid4().hex
    _guard(app, token)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/health")
    def health() -> Response:
        now = views.health(site)
        return _json(now, 200 if now.healthy else 503)

    @app.get("/state")
    def state() -> Response:
        return _json(views.state(site, start))

    @app.get("/camera/<int:number>.jpg")
    def picture(number: int) -> Response:
        posts = list(site.posts.values())
        if number >= len(posts) or not (view := posts[number].view) or not posts[number].jpeg:
            abort(404, "That camera has no picture.")
        content = jpeg(view.drawn(LARGE_SIDE)) if "large" in request.args else posts[number].jpeg
        return Response(content, mimetype="image/jpeg")

    @app.get("/alarms")
    def alarms() -> Response:
        return _json(views.alarm_list(site, request.args.get("count", 20, int)))

    @app.get("/alarms/<key>/<any(snapshot, frame, clip):kind>")
    def alarm_file(key: str, kind: str) -> Response:
        alarm = _alarm(site, key)
        if not (path := alarm.file(getattr(alarm.event, kind))):
            abort(404, "That file is gone.")
        response = send_file(path.absolute())
        response.headers["Cache-Control"] = "private, no-cache"
        return response

    @app.post("/alarms/<key>")
    def mark(key: str) -> Response:
        alarm = _alarm(site, key)
        verdict = _body(views.MarkRequest).verdict
        site.mark(key, alarm.verdict if verdict is msgspec.UNSET else verdict)
        return Response(status=204)

    @app.post("/zones")
    def zones() -> Response:
        asked = _body(views.ZoneRequest)
        if asked.camera not in site.posts:
            abort(404, "There is no such camera.")
        if asked.add and not is_zone(asked.add):
            abort(400, "A zone is x1, y1, x2, y2, each from 0 to 1.")
        if asked.add and len(site.history.zones.get(asked.camera, ())) >= MOST_ZONES:
            abort(400, f"A camera can have {MOST_ZONES} drawn zones.")
        site.change_zones(asked.camera, asked.add, asked.remove)
        return Response(status=204)

    return app


def _guard(app: Flask, token: str | None) -> None:
    @app.before_request
    def admit() -> Response | None:
        if token is None and not access.is_addressed_locally(request):
            abort(403, "Open this page as localhost. Behind a proxy, start watch with a token=.")
        if token is not None and request.endpoint != "static" and not access.has_token(request, token):
            if request.endpoint != "page":
                abort(401, "Give the token, as ?token= or as Authorization: Bearer.")
            # The page holds no data of its own, and asks for the token.
            with app.open_resource("static/index.html") as file:
                return Response(file.read(), 401, mimetype="text/html")
        if request.method not in ("GET", "HEAD") and not access.is_from_the_page(request):
            abort(403, "Only the page itself can make changes.")
        return None

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        return Response(error.description, error.code, mimetype="text/plain")

    @app.errorhandler(OSError)
    def report(error: OSError) -> Response:
        return Response(f"That can't be saved. {describe(error)}", 507, mimetype="text/plain")


def _json(content: msgspec.Struct, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, mimetype="application/json")


def _body(kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(request.get_data(), type=kind)
    except msgspec.DecodeError as error:
        abort(400, str(error))


def _alarm(site: Site, key: str) -> StoredAlarm:
    return site.history.get(key) or abort(404, "There is no such alarm.")
