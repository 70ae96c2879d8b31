"""The routes that take a table and answer with one."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

import fitby
from fitby import windows
from fitby.options import check_level
from fitby.passes import rowwise
from fitby.service import answers, schemas
from fitby.service.answers import Answer
from fitby.service.exchange import Exchange
from fitby.service.lanes import Share
from fitby.sources import Unopened
from fitby.storage import formats
from fitby.storage.spool import Spool


def described(answered: tuple[str, ...], *, takes_table: bool = True) -> dict[str, Any]:
    """What FastAPI cannot see of a route that reads and writes bytes."""
    binary = {"schema": {"type": "string", "format": "binary"}}
    body = {"required": True, "content": dict.fromkeys(formats.MEDIA_TYPES, binary)}
    return {
        "response_class": Response,
        "responses": {200: {"content": {kind: {} for kind in answered}}},
        "openapi_extra": {"requestBody": body} if takes_table else None,
    }


def rows_of(fit: fitby.Fit, rows: Unopened, question: rowwise.Question, answer: Answer) -> Spool:
    return answer.of_rows(fit._answering(rows, question)[0], fit._writer(rowwise=True))


def router(exchange: Exchange) -> APIRouter:
    routes = APIRouter(prefix="/v1")

    @routes.post("/fit", **described(answers.OF_FITS))
    async def fit(request: Request, query: Annotated[schemas.FitQuery, Query()]) -> Response:
        """One line for each group of the table in the body."""
        arguments = query.arguments(schemas.FitOptions)
        check_level(query.level)

        def work(rows: Unopened, share: Share, answer: Answer) -> Spool:
            return answer.of_fit(fitby.fit(rows, **share.capped(arguments)), query)

        return await exchange.run(request, work, answers.OF_FITS, weight=query.pairs)

    @routes.post("/augment", **described(answers.OF_ROWS))
    async def augment(
        request: Request, query: Annotated[schemas.AugmentQuery, Query()]
    ) -> Response:
        """The table in the body, with its fitted values and residuals."""
        arguments, question = query.arguments(schemas.FitOptions), rowwise.augmentation(query.names)

        def work(rows: Unopened, share: Share, answer: Answer) -> Spool:
            return rows_of(fitby.fit(rows, **share.capped(arguments)), rows, question, answer)

        return await exchange.run(request, work, weight=2 * query.pairs)

    @routes.post("/rolling", **described(answers.OF_ROWS))
    async def rolling(
        request: Request, query: Annotated[schemas.RollingQuery, Query()]
    ) -> Response:
        """The table in the body, with the fit of each row's trailing window."""
        arguments = query.arguments(schemas.WindowOptions)

        def work(rows: Unopened, share: Share, answer: Answer) -> Spool:
            rolled = windows.Rolling(rows, columns=query.names, **share.capped(arguments))
            return answer.of_rows(rolled.tables, rolled.writer)

        return await exchange.run(request, work, weight=2, holds_rows=True)

    return routes
