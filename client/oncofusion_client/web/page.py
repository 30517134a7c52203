"""A page and a JSON API on loopback. It keeps nothing, and loads nothing from elsewhere."""

import base64
import json
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import Field, StrictFloat, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from oncofusion.errors import OncoFusionError, some
from oncofusion.modalities import COVARIATES
from oncofusion.record import Record
from oncofusion_client.use.sources import scratch_folder
from oncofusion_client.use.trained import TrainedModel, as_text

MAX_UPLOAD_BYTES = 32 * 2**20
_MAX_SHOWN = 100
_MAX_TYPED = 120
_MAX_EXPLAINED = 2000
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
}


class Sample(Record):
    sample_id: str | None = None
    sex: str = ""
    age: float | str = ""
    markers: dict[str, dict[str, StrictFloat | str | None]]  # by modality
    quality: dict[str, float] = {}


class Query(Record):
    samples: list[Sample] = Field(min_length=1, max_length=_MAX_EXPLAINED)
    model: str | None = None
    prevalence: float | None = None
    explain: bool = True


def page_app(model: TrainedModel) -> Starlette:
    page = _Page(model)
    return Starlette(
        routes=[
            Route("/", page.show),
            Route("/", page.submit, methods=["POST"]),
            Route("/api/predict", page.api, methods=["POST"]),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
            Middleware(BaseHTTPMiddleware, dispatch=_guard),
        ],
    )


async def _guard(request: Request, respond: RequestResponseEndpoint) -> Response:
    own = f"http://{request.headers['host']}"
    length = request.headers.get("content-length", "0")
    if request.headers.get("origin", own) != own:
        return Response("Only this page may call this server.", 403)
    if (
        "transfer-encoding" in request.headers
        or not length.isdecimal()
        or int(length) > MAX_UPLOAD_BYTES
    ):
        return Response(
            "An upload must state its size, and be under 32 MB. Use `oncofusion predict`.", 413
        )
    response = await respond(request)
    response.headers.update(_HEADERS)
    return response


class _Page:
    def __init__(self, model: TrainedModel) -> None:
        self._model = model
        templates = Environment(
            loader=PackageLoader(__package__, "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
        )
        self._template = templates.get_template("page.html.jinja")
        scalings = {
            name: part.scaling
            for name, part in model.recipe.modalities.items()
            if name != COVARIATES
        }
        self._typed = {
            name: scaling
            for name, scaling in scalings.items()
            if len(scaling.markers) <= _MAX_TYPED
        }

    async def show(self, _: Request) -> Response:
        return self._render({})

    async def submit(self, request: Request) -> Response:
        async with request.form(max_fields=5000) as form:
            typed = {name: value for name, value in form.items() if isinstance(value, str)}
            uploads = {
                Path(file.filename).name: await file.read()
                for file in form.getlist("files")
                if isinstance(file, UploadFile) and file.filename
            }
        try:
            table = await run_in_threadpool(self._score_form, typed, uploads)
        except OncoFusionError as error:
            return self._render(typed, error=str(error))
        return self._render(typed, table)

    async def api(self, request: Request) -> Response:
        try:
            query = Query.model_validate_json(await request.body())
            table = await run_in_threadpool(self._score, query)
        except ValidationError as error:
            problem = error.errors()[0]
            return JSONResponse(
                {"error": f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"}, 422
            )
        except OncoFusionError as error:
            return JSONResponse({"error": str(error)}, 422)
        return JSONResponse(
            {"results": json.loads(table.to_json(orient="records", double_precision=15))}
        )

    def _score_form(self, typed: dict[str, str], uploads: dict[str, bytes]) -> pd.DataFrame:
        try:
            prevalence = float(typed["prevalence"]) / 100 if typed.get("prevalence") else None
        except ValueError:
            raise OncoFusionError("The prevalence must be a number.") from None
        if typed.get("way") == "typed":
            markers = {
                name: {
                    marker: typed.get(f"{name}/{at}", "")
                    for at, marker in enumerate(scaling.markers)
                }
                for name, scaling in self._typed.items()
            }
            sample = Sample.model_validate(
                {
                    "sample_id": "typed",
                    "sex": typed.get("sex", ""),
                    "age": typed.get("age", ""),
                    "markers": markers,
                }
            )
            return self._score(Query(samples=[sample], prevalence=prevalence))
        if not uploads or any(
            not name.strip(".") or len(name.encode()) > 200 or "\0" in name for name in uploads
        ):
            raise OncoFusionError("Choose a file first, with an ordinary name.")
        if "site.toml" in uploads:  # it can name any file on this machine
            raise OncoFusionError("For a folder with a site.toml, use `oncofusion predict`.")
        with scratch_folder() as folder:
            for name, content in uploads.items():
                (folder / name).write_bytes(content)
            source = folder / next(iter(uploads)) if len(uploads) == 1 else folder
            table = self._model.predict(source, prevalence=prevalence, explain=False)
            return (
                table
                if len(table) > _MAX_EXPLAINED
                else self._model.predict(source, prevalence=prevalence)
            )

    def _score(self, query: Query) -> pd.DataFrame:
        samples = query.samples
        ids = [sample.sample_id or f"sample {at + 1}" for at, sample in enumerate(samples)]
        tables = {"samples": [{"sex": sample.sex, "age": sample.age} for sample in samples]}
        frames = {name: pd.DataFrame(rows, ids) for name, rows in tables.items()}
        for name in {name for sample in samples for name in sample.markers}:
            if name not in self._model.recipe.modalities:
                raise OncoFusionError(f"The model has no modality named {name!r}.")
            scaling = self._model.recipe.modalities[name].scaling
            given = sorted(
                {marker for sample in samples for marker in sample.markers.get(name, {})}
            )
            if unknown := [marker for marker in given if marker not in set(scaling.markers)]:
                raise OncoFusionError(
                    f"The model has no {name} marker named {some(unknown)}. Its card lists them."
                )
            frames[name] = pd.DataFrame(
                [sample.markers.get(name, {}) for sample in samples], ids, scaling.markers
            )
        if any(sample.quality for sample in samples):
            frames["quality"] = pd.DataFrame([sample.quality for sample in samples], ids)
        return self._model.predict(frames, query.model, query.prevalence, query.explain)

    def _render(
        self, typed: dict[str, str], table: pd.DataFrame | None = None, error: str = ""
    ) -> Response:
        text = self._template.render(
            released=self._model.released,
            scalings=self._typed,
            typed=typed,
            error=error,
            count=0 if table is None else len(table),
            rows=[] if table is None else table.head(_MAX_SHOWN).to_dict("records"),
            download="" if table is None else base64.b64encode(as_text(table)).decode(),
        )
        return HTMLResponse(text, 422 if error else 200)
