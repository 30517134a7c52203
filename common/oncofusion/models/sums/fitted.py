"""A method written as a generator, which yields a question and is sent the sites' summed answer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oncofusion.disclosure.members import summed_by_class
from oncofusion.disclosure.sums import without_lone_values
from oncofusion.models.combinations import Bundle
from oncofusion.models.declaration import Declaration, LeftOut, Released
from oncofusion.models.protocol import NOTHING, Memory, Scores, State, TrainingRows, Update
from oncofusion.models.sums.statistics import STATISTICS, QueriedRows, Statistic
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, Floats, Nested, NestedField, Record, ShapeError, digest_of
from oncofusion.study.plan import Plan

Given = Mapping[str, Nested]  # what the coordinator has fitted so far, by name


@dataclass(frozen=True)
class FeatureSpec:
    """Which of a method's feature tables a question is about, and which classes."""

    stage: str
    given: Given = field(default_factory=dict)
    of_origins: bool = False
    out_of_fold: bool = False  # each row comes from the member that left it out
    everyone: bool = False  # for a sum with no split by class or member, which needs no groups


@dataclass(frozen=True)
class Query:
    design: FeatureSpec
    statistic: Statistic
    shape: tuple[int, ...]  # of the answer
    arguments: Sequence[Array] = field(default_factory=tuple)


class SentQuery(Record):
    """A query as the sites receive it."""

    stage: str
    given: dict[str, NestedField]
    of_origins: bool
    out_of_fold: bool
    everyone: bool
    statistic: str
    arguments: list[Floats]


type Asking[T] = Generator[Query, Array, T]


class SumFitted[FittedT: Record](ABC):
    """A `prelude` of other models may train first. Answers are means over the fold's patients.

    The state holds the prelude's, then its weights and the answers so far, and at last the weights.
    """

    fitted: type[FittedT]  # the form of its weights
    most_questions: int
    declaration = Declaration(
        (Released.SUMS_BY_CLASS,), left_out=LeftOut.GROUPS, learns_from_withheld=False
    )

    def __init__(self, plan: Plan, recipe: Recipe, prelude: Bundle | None = None) -> None:
        self.plan = plan
        self.recipe = recipe
        self.members = plan.training.members
        self.prelude = prelude
        self.rounds = self.most_questions + (prelude.rounds if prelude else 0)
        # The running fit: how many answers it has had, and what it asks next.
        self._live: tuple[int, Asking[FittedT], Query] | None = None

    @abstractmethod
    def fit(self, prelude_weights: Given) -> Asking[FittedT]: ...

    @abstractmethod
    def features(self, stage: str, given: Given, inputs: Inputs) -> Array:
        """[members, samples, features]"""

    @abstractmethod
    def predict(self, fitted: FittedT, inputs: Inputs) -> Scores: ...

    def ranked(self, fitted: FittedT) -> Array:
        """Indices of markers, the most telling first."""
        return NOTHING

    def standard_scores(self, inputs: Inputs) -> Array:
        return inputs.matrix() * self.recipe.chosen()[:, None, :]

    def start(self, rng: np.random.Generator) -> State:
        if self.prelude:
            return {"prelude": self.prelude.start(rng)}
        return {"prelude_weights": {}, "answers": []}

    def broadcast(self, state: State, round_index: int) -> Nested | None:
        if "weights" in state:
            return None
        if self.prelude and "prelude" in state:
            own = self.prelude.broadcast(state["prelude"], round_index)
            return own and {"prelude": own}
        query = self._query(state)
        sent = SentQuery(
            **vars(query.design), statistic=query.statistic.__name__, arguments=[*query.arguments]
        )
        return {"query": sent.model_dump()}

    def update_size(self, state: State, round_index: int) -> int:
        if self.prelude and "prelude" in state:
            return self.prelude.update_size(state["prelude"], round_index)
        return math.prod(self._query(state).shape)

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Nested]
    ) -> State:
        if self.prelude and "prelude" in state:
            own = self.prelude.combine(state["prelude"], total, round_index, trees)
            if self.prelude.broadcast(own, round_index + 1):
                return {"prelude": own}
            return {"prelude_weights": self.prelude.weights(own), "answers": []}
        state = state | {"answers": [*state["answers"], total]}
        try:
            self._query(state)
        except StopIteration as finished:
            self._live = None
            return {"weights": finished.value.model_dump(exclude_none=True)}
        return state

    def _query(self, state: State) -> Query:
        """After a restart, the stored answers are played through the generator again."""
        answers = state["answers"]
        if self._live is None or self._live[0] > len(answers):
            asking = self.fit(state["prelude_weights"])
            self._live = 0, asking, next(asking)
        seen, asking, query = self._live
        for answer in answers[seen:]:
            query = asking.send(answer.astype(np.float64).reshape(query.shape))
        self._live = len(answers), asking, query
        return query

    def learner(self, rows: TrainingRows) -> SumLearner:
        return SumLearner(self, rows)

    def weights(self, state: State) -> Nested:
        return state["weights"]

    def ranking(self, weights: Nested) -> list[str]:
        names = self.recipe.markers()
        return [names[int(index)] for index in self.ranked(self.fitted.model_validate(weights))]

    def needs(self, weights: Nested) -> list[str]:
        return []

    def accepts(self, weights: Nested) -> bool:
        try:
            return self.score(weights, self.recipe.blank_inputs(1)).logit.shape == (self.members, 1)
        except ValueError, LookupError:
            return False

    def score(self, weights: Nested, inputs: Inputs) -> Scores:
        return self.predict(self.fitted.model_validate(weights), inputs)


class SumLearner:
    """The site's half: it answers each query from its rows."""

    def __init__(self, model: SumFitted[Any], rows: TrainingRows) -> None:
        self._model = model
        self._rows = rows.balanced(model.recipe)
        self._prelude = model.prelude.learner(rows) if model.prelude else None
        self._cached: tuple[bytes, QueriedRows] | None = None

    def update(
        self, broadcast: Nested, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        match broadcast:
            case {"prelude": own} if self._prelude:
                return self._prelude.update(own, memory, round_index, rng)
            case {"query": {"statistic": str(statistic)} as query} if statistic in STATISTICS:
                return Update(self._answer(SentQuery.model_validate(query)), {})
        raise ShapeError("not a query")

    def _answer(self, query: SentQuery) -> Array:
        """A fit asks about one table many times, so the last is kept."""
        table = query.model_dump(exclude={"statistic", "arguments"})
        key = digest_of([type(self._model).__name__, table])
        if self._cached is None or self._cached[0] != key:
            self._cached = key, self._queried_rows(query, self._rows.secret_stream(key.hex()))
        secret = self._rows.secret_stream(key.hex(), query.statistic)
        asked = replace(self._cached[1], secret=secret)
        answer = STATISTICS[query.statistic](asked, *query.arguments)
        return answer.ravel() / self._model.recipe.patients

    def _queried_rows(self, query: SentQuery, secret: np.random.Generator) -> QueriedRows:
        model = self._model
        rows = self._rows
        minimum = model.plan.minimum_group_size
        features = model.features(query.stage, query.given, rows.inputs)
        if query.out_of_fold:
            held_out = features[rows.inner_fold, np.arange(len(rows.cancer))]
            features = np.broadcast_to(held_out, features.shape)
        classes = rows.origin if query.of_origins else rows.cancer
        trains = summed_by_class(rows.inner_fold, classes, model.plan) | query.everyone
        shown = features.astype(np.float64)
        for own, summed in zip(shown, trains, strict=True):
            own[summed] = without_lone_values(own[summed], classes[summed], minimum, secret)
        return QueriedRows(
            features=np.nan_to_num(shown),
            classes=classes,
            class_count=len(model.recipe.origins) if query.of_origins else 2,
            trains=trains,
            minimum=minimum,
            secret=secret,
        )
