"""Sub-categories under a generalised mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.memory import require_memory
from bayesmil.data.shards import Shards
from bayesmil.data.tasks import Tasks
from bayesmil.data.training import Training
from bayesmil.estimators.choices import choices, part
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.recipes.recipe import Assembly, Problem, Recipe
from bayesmil.inference.fit import Effort, Result
from bayesmil.inference.idata import user_variables
from bayesmil.inference.network.placing import placed
from bayesmil.inference.smoothing import with_smoothing
from bayesmil.models.grouped import with_group_effects
from bayesmil.models.likelihoods.balanced import CrossEntropy, Margin
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.parts import Likelihood
from bayesmil.models.poolings.focused import Focused
from bayesmil.models.poolings.generalised_mean import LARGEST_R, GeneralisedMean
from bayesmil.models.predictors.subcategories import Subcategories
from bayesmil.models.priors.anchored import Anchored
from bayesmil.models.priors.described import rescaled
from bayesmil.models.priors.effects import Effects
from bayesmil.runtime import progress_bar
from bayesmil.settings import check_choice, check_count, check_range


class Network(Recipe):
    """The settings are explained in `SCCMIL`."""

    efforts = "sccmil inference"

    def check(self) -> None:
        super().check()
        check_choice("loss", self.settings.loss, choices("loss"))
        check_choice("init", self.settings.init, choices("init"))
        check_choice("learn_r", self.settings.learn_r, (False, True))
        check_count("n_subcategories", self.settings.n_subcategories)
        for name in ("n_init", "max_iter"):
            if getattr(self.settings, name) is not None:
                check_count(name, getattr(self.settings, name))
        if self.settings.margin != 0.5:
            check_range("margin", self.settings.margin, 0, 0.5)
        check_range("r", self.settings.r, 1, LARGEST_R, closed=True)
        check_range("C", self.settings.C, 0, np.inf)

    def idle(self) -> dict[str, str]:
        idle, likelihood = super().idle(), self._likelihood(self.effort())
        if not isinstance(likelihood, Margin):
            idle["margin"] = f"with loss={self.settings.loss!r}"
        if not likelihood.generalised:
            idle["C"] = (
                f"with loss={self.settings.loss!r} and inference={self.settings.inference!r}"
            )
        if self.effort().point_estimate:
            plain = {"focus": 1, "smoothing": 0}
            fixed = [k for k, value in plain.items() if getattr(self.settings, k) != value]
            idle |= dict.fromkeys([*fixed, "prior_scales"], "with inference='map'")
        return idle

    def offers(self) -> Offers:
        effort = self.effort()
        generalised = self._likelihood(effort).generalised and not effort.point_estimate
        return Offers("subcategories", intervals=not effort.point_estimate, generalised=generalised)

    def _likelihood(self, effort: Effort | None) -> Likelihood:
        """A point estimate minimises the paper's loss. A posterior does only for the margin."""
        if part("loss", self.settings.loss) is Margin:
            return Margin(self.settings.C, self.settings.margin)
        return CrossEntropy(self.settings.C) if effort and effort.point_estimate else Bernoulli()

    def check_memory(self, bags: Bags, effort: Effort) -> None:
        require_memory(
            effort.memory(bags, bags.n_features, bags.n_features * self.settings.n_subcategories),
            f"SCC-MIL on {bags.sizes.sum():,} instances with {bags.n_features:,} features",
            "Use fewer features, sub-categories or draws, or a sample of the bags or instances."
            if effort.streams
            else 'Use inference="auto", which streams the data.',
        )

    def assemble(self, problem: Problem, effort: Effort | None = None) -> Assembly:
        bags, y, _, client = problem
        published = effort is not None and effort.point_estimate
        shards = Shards.of(bags, Tasks(), client)
        if not published:
            shards = with_smoothing(shards, y, self.settings.smoothing, self.settings.progress)
        predictor, data = Subcategories.learn(
            shards, y, self.settings.n_subcategories, level=not published
        )
        s, pooling = self.settings, GeneralisedMean()
        focus = 1.0 if published else None if s.focus == "learn" else float(s.focus)
        focused = pooling if focus == 1 else Focused(pooling, focus)
        likelihood = with_group_effects(self._likelihood(effort), bags, y, shards.tasks)
        prior = Anchored(
            BagFunction(predictor, focused, likelihood.dims).layout,
            part("init", s.init),
            s.r,
            s.learn_r,
            Effects.of(predictor.scaling.coding, self.scales),
            rescaled({**focused.priors, **likelihood.priors}, self.scales),
            1.0 if focus is None else focus,
            self.scales,
        )
        model = Model(predictor, focused, likelihood, prior)
        if not published:
            with progress_bar(s.progress, "Choosing the directions") as bar:
                model = replace(model, prior=placed(model, data, bar.update))
        return Assembly(model, data)

    def results(self, model: Model[Any], data: Training, fit: Result) -> dict[str, Any]:
        point = user_variables(model, data, fit.best)
        own = {
            name: point[name] for name in point.keys() - {"covariate_effect", "group_sd", "focus"}
        }
        found = {f"{name}_": v if dims else float(v) for name, (dims, v) in own.items()}
        return super().results(model, data, fit) | found
