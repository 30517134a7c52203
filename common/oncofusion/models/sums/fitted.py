"""A method written as a generator, which yields a question and is sent the sites' summed answer."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from oncofusion.disclosure.members import secret_weights, summed_by_class
from oncofusion.models.combinations import Bundle, as_part, part_of
from oncofusion.models.declaration import Declaration, LeftOut, Released
from oncofusion.models.packing import pack, unpack
from oncofusion.models.protocol import NOTHING, Memory, Scores, State, TrainingRows, Update
from oncofusion.models.sums.statistics import STATISTICS, Rows, Statistic
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, ShapeError
from oncofusion.study.plan import Plan


@dataclass(frozen=True)
class FeatureSpec:
    """Which of a method's feature tables a question is about, and which classes."""

    stage: int
    parts: Sequence[Array] = ()
    of_origins: bool = False
    out_of_fold: bool = False  # each row comes from the member that left it out
    everyone: bool = False  # for a sum with no split by class or member, which needs no groups


@dataclass(frozen=True)
class Query:
    design: FeatureSpec
    statistic: Statistic
    shape: tuple[int, ...]  # of the answer
    arguments: Sequence[Array] = field(default_factory=tuple)


T = TypeVar("T")
Asking = Generator[Query, Array, T]


class SumFitted(ABC):
    """A `prelude` of other models may train first. Answers are means over the fold's patients."""

    most_questions = 30
    declaration = Declaration(
        (Released.SUMS_BY_CLASS,), left_out=LeftOut.GROUPS, learns_from_withheld=False
    )

    def __init__(self, plan: Plan, recipe: Recipe, prelude: Bundle | None = None) -> None:
        self.plan, self.recipe, self.members, self.prelude = (
            plan,
            recipe,
            plan.training.members,
            prelude,
        )
        self.rounds = self.most_questions + (prelude.rounds if prelude else 0)
        self._live: tuple[int, Asking[list[Array]], Query] | None = None

    @abstractmethod
    def fit(self, prelude_weights: list[Array]) -> Asking[list[Array]]:
        """Returns the parts of the weights."""

    @abstractmethod
    def features(self, stage: int, parts: Sequence[Array], inputs: Inputs) -> Array:
        """[members, samples, features]"""

    @abstractmethod
    def predict(self, parts: list[Array], inputs: Inputs) -> Scores: ...

    def ranked(self, parts: list[Array]) -> Array:
        """Indices of markers, the most telling first."""
        return NOTHING

    def standard_scores(self, inputs: Inputs) -> Array:
        return inputs.matrix() * self.recipe.chosen()[:, None, :]

    def start(self, rng: np.random.Generator) -> State:
        return as_part(self.prelude.start(rng), "prelude") if self.prelude else {"base": NOTHING}

    def broadcast(self, state: State, round_index: int) -> Array | None:
        if "weights" in state:
            return None
        if self.prelude and "base" not in state:
            own = self.prelude.broadcast(part_of(state, "prelude"), round_index)
            return None if own is None else pack([own])
        question = self._question(state)
        design = question.design
        header = [
            design.stage,
            design.of_origins,
            design.out_of_fold,
            design.everyone,
            STATISTICS.index(question.statistic),
        ]
        return pack([np.array(header), pack(design.parts), pack(question.arguments)])

    def update_size(self, state: State, round_index: int) -> int:
        if self.prelude and "base" not in state:
            return self.prelude.update_size(part_of(state, "prelude"), round_index)
        return int(np.prod(self._question(state).shape))

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Array]
    ) -> State:
        if self.prelude and "base" not in state:
            own = self.prelude.combine(part_of(state, "prelude"), total, round_index, trees)
            over = self.prelude.broadcast(own, round_index + 1) is None
            return {"base": self.prelude.weights(own)} if over else as_part(own, "prelude")
        state = state | {f"answer {len(state) - 1}": total}
        try:
            self._question(state)
        except StopIteration as finished:
            self._live = None
            return {"weights": pack(finished.value)}
        return state

    def _question(self, state: State) -> Query:
        """After a restart, the stored answers are played through the generator again."""
        answered = len(state) - 1
        if self._live is None or self._live[0] > answered:
            asking = self.fit(unpack(state["base"]))
            self._live = 0, asking, next(asking)
        seen, asking, question = self._live
        for index in range(seen, answered):
            question = asking.send(
                state[f"answer {index}"].astype(np.float64).reshape(question.shape)
            )
        self._live = answered, asking, question
        return question

    def learner(self, rows: TrainingRows) -> "Respondent":
        return Respondent(self, rows)

    def weights(self, state: State) -> Array:
        return state["weights"]

    def ranking(self, weights: Array) -> list[str]:
        names = self.recipe.markers()
        return [names[int(at)] for at in self.ranked(unpack(weights))]

    def needs(self, weights: Array) -> list[str]:
        return []

    def accepts(self, weights: Array) -> bool:
        try:
            return self.score(weights, self.recipe.blank_inputs(1)).logit.shape == (self.members, 1)
        except (ValueError, IndexError):
            return False

    def score(self, weights: Array, inputs: Inputs) -> Scores:
        return self.predict(unpack(weights), inputs)


class Respondent:
    def __init__(self, program: SumFitted, rows: TrainingRows) -> None:
        self._program, self._rows = program, rows.balanced(program.recipe)
        self._prelude = program.prelude.learner(rows) if program.prelude else None
        self._secret_weights = secret_weights(
            self._rows.patient, program.members, rows.secret_stream()
        )
        self._cached: tuple[bytes, Array] = (b"", NOTHING)

    def update(
        self, broadcast: Array, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        program, rows, parts = self._program, self._rows, unpack(broadcast)
        if len(parts) == 1 and self._prelude:
            return self._prelude.update(parts[0], memory, round_index, rng)
        if len(parts) != 3 or parts[0].shape != (5,):
            raise ShapeError("not a question")
        stage, of_origins, out_of_fold, everyone, statistic = map(int, parts[0])
        if self._cached[0] != (key := parts[0][:1].tobytes() + parts[1].tobytes()):
            self._cached = key, program.features(stage, unpack(parts[1]), rows.inputs)
        features = self._cached[1]
        if out_of_fold:
            features = np.broadcast_to(
                features[rows.inner_fold, np.arange(len(rows.cancer))], features.shape
            )
        classes, count = (
            (rows.origin, len(program.recipe.origins)) if of_origins else (rows.cancer, 2)
        )
        trains = summed_by_class(rows.inner_fold, classes, program.plan) | bool(everyone)
        minimum = program.plan.minimum_group_size
        asked = Rows(features, classes, count, trains, minimum, self._secret_weights)
        answer = STATISTICS[statistic](asked, *unpack(parts[2]))
        return Update(answer.ravel() / program.recipe.patients, {})
