"""What every model offers."""

from collections.abc import Mapping
from dataclasses import FrozenInstanceError
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from bayesmr.errors import InputError, check_choice
from bayesmr.inference.backends import COMPILED, PYMC, fitted
from bayesmr.inference.results import MaximumLikelihood, Posterior
from bayesmr.inference.sampling import Draws, Sampling
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Parameter, Program

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

    from bayesmr.inference.exported.building import Export, Term


class Model[P: Posterior]:
    """Validated data and priors, which can't be changed. ``P`` is the class that `sample` returns.

    A subclass sets its attributes in ``__init__`` and ends with ``super().__init__(title, parameters)``, which freezes
    them. It sets or overrides `program`, and writes ``_sample`` and any `mle`; and for `to_pymc` and `result_from`,
    ``_observe`` and ``_posterior``.
    """

    _integrators: ClassVar[tuple[str, ...]] = ("nuts",)
    """The first is the default."""
    _target_accept = Sampling.target_accept
    _vector_replacements: ClassVar[Mapping[str, str]] = {}
    """The parameters that `to_pymc` may replace by a vector, and its dimension."""
    _frozen = False

    def __init__(self, title: str, parameters: tuple[Parameter, ...]) -> None:
        self.title = title
        self.parameters = parameters
        self._frozen = True

    def __setattr__(self, name: str, value: object) -> None:
        if self._frozen:
            raise FrozenInstanceError(f"A model can't be changed. For another {name}, build another model.")
        super().__setattr__(name, value)

    @cached_property
    def program(self) -> Program:
        """The priors, likelihood and arrays."""
        raise NotImplementedError

    @property
    def priors(self) -> dict[str, Prior]:
        """Each parameter's prior, by name."""
        return {parameter.name: parameter.prior for parameter in self.parameters}

    def sample(
        self,
        *,
        random_seed: int | None = None,
        draws: int = Sampling.draws,
        tune: int = Sampling.tune,
        chains: int = Sampling.chains,
        target_accept: float | None = None,
        retries: int = Sampling.retries,
        cores: int | None = None,
        integrator: str | None = None,
        backend: str = COMPILED,
    ) -> P:
        """Draw from the posterior.

        Parameters
        ----------
        random_seed
            The same seed gives the same draws, on any number of cores. Without one, the seed is 1.
        draws, tune
            How many draws each chain keeps, and how many steps NUTS first spends on tuning.
        chains
            How many chains to run.
        target_accept
            The acceptance rate that NUTS tunes its steps for; higher is slower and more careful. Each model has its
            own default, from 0.7 to 0.9.
        retries
            How many times to repeat a run that fails its checks, with smaller steps and more draws.
        cores
            How many chains run at once. By default, as many as there are cores; with PyMC's backend, one.
        integrator
            ``"nuts"``. `MRModel` and `MultivariableModel` also have ``"metropolis"``, whose chains pass between modes,
            and ``"importance"``, which is quickest and always gives 4,000 draws; where their checks fail, NUTS runs.
            Metropolis is their default, unless ``tune``, ``target_accept`` or PyMC's backend is asked for.
        backend
            ``"compiled"`` keeps the model as machine code, and is several times quicker. ``"pymc"`` uses ``pm.sample``
            alone. The first gives way to the second, with a note, where it can't run; ``fit.backend`` says which ran.

        Returns
        -------
        Posterior
            The model's own subclass. Checks that still fail after the retries come first in its ``warnings``.

        Raises
        ------
        InputError
            If a setting is out of range.
        FitError
            If the sampler can't run.

        Examples
        --------
        >>> table = pd.DataFrame({"beta_exposure": [0.2, 0.3, 0.4], "beta_outcome": [0.1, 0.15, 0.2]})
        >>> model = bmr.MRModel(table.assign(se_exposure=0.01, se_outcome=0.01))
        >>> fit = model.sample(random_seed=1, draws=500, retries=0)
        >>> fit.draws["effect"].shape
        (4, 500)
        """
        for_nuts = backend == PYMC or target_accept is not None or tune != Sampling.tune
        integrator = integrator or ("nuts" if for_nuts else self._integrators[0])
        check_choice("integrator", integrator, self._integrators)
        accept = self._target_accept if target_accept is None else target_accept
        if backend == PYMC and integrator != "nuts":
            raise InputError("The pymc backend samples by NUTS alone. Leave out the integrator or the backend.")
        sampling = Sampling(random_seed, draws, tune, chains, accept, retries, cores, integrator)
        return fitted(lambda used: self._sample(sampling.on(used)), backend)

    def _sample(self, sampling: Sampling) -> P:
        """Pass these settings to `bayesmr.inference.sampling.sample`, and describe the draws."""
        raise NotImplementedError

    def mle(self, *, backend: str = COMPILED) -> MaximumLikelihood:
        """The maximum of the likelihood. A subclass goes through `bayesmr.inference.backends.fitted`."""
        raise InputError(f"{type(self).__name__} has no MLE. Use its posterior.")

    def to_pymc(self, *, mean: "Term | None" = None, latent: bool = False, **replacements: "Term") -> "pm.Model":
        """The model as a plain PyMC model, to check or extend. `result_from` brings its draws back.

        Parameters
        ----------
        mean
            A function that is called inside the PyMC model, and returns a term to add to the outcome's mean: one
            number, or one for each row of the model's data, in their units and order.
        latent
            Make each variant's or person's latent values variables of the model, instead of integrating them out.
            The posterior is the same, and slower to sample.
        **replacements
            For any of the model's parameters, a function that is called inside the PyMC model to build its value.

        Returns
        -------
        pymc.Model
            The priors, the data as ``pm.Data`` and the outcome as an observed variable, with named dimensions.

        Raises
        ------
        InputError
            If a replacement is not for one of the model's parameters, or a function's value has the wrong shape.

        Examples
        --------
        >>> import pymc as pm
        >>> model = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease(), pleiotropy="none")
        >>> model.to_pymc(effect=lambda: pm.Exponential("harm", 1), mean=lambda: pm.Normal("shift", 0, 0.1)).free_RVs
        [harm, strength_logit, shift]
        """
        from bayesmr.inference.exported.building import build

        program, vectors = self._exported_program(), self._vector_replacements
        return build(self.title, program, self._observe, replacements, mean=mean, latent=latent, vectors=vectors)

    def result_from(self, idata: "xr.DataTree") -> P:
        """Turn draws of `to_pymc`'s model, extended or not, into a result like that of `sample`.

        Parameters
        ----------
        idata
            What ``pm.sample`` returned. For an extended model, first add its ``log_likelihood`` and
            ``posterior_predictive``: the checks that need them are otherwise left out.

        Returns
        -------
        Posterior
            The model's own subclass, whose summary has a row for each quantity that you added.

        Raises
        ------
        InputError
            If the draws are of another model or other data, or lack any of their groups or variables.

        Examples
        --------
        >>> import pymc as pm
        >>> model = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease())
        >>> with model.to_pymc(mean=lambda: pm.Normal("shift", 0, 0.1)):  # doctest: +SKIP
        ...     fit = model.result_from(pm.sample())
        """
        from bayesmr.inference.imported import result_from

        return result_from(idata, self.title, self._exported_program(), self.to_pymc, self._posterior)

    def _exported_program(self) -> Program:
        """The parameters, derived values and coordinates that `to_pymc` starts from."""
        return self.program

    def _observe(self, export: "Export") -> None:
        """Inside a PyMC model that holds the priors, add the data, any latent variables and one observed variable.

        Use ``export.values`` for the parameters, and add ``export.mean(dim)`` to the outcome's mean. The log density
        must be the program's. `bayesmr.mr.single.export` is an example; by default it is a potential.
        """
        from bayesmr.inference.exported.building import as_potential

        as_potential(export, self._exported_program())

    def _posterior(self, draws: Draws) -> P:
        """Describe draws of the exported program's parameters and derived values, whichever sampler made them.

        Where there is a ``draws.extension``, the likelihood or priors are not the model's own, so compute
        nothing from them, and say in a note what is left out. A replaced parameter may have no entry in
        ``draws.priors``. The user's quantities, the title and the groups of ``idata`` are seen to afterwards.
        """
        raise InputError(f"{type(self).__name__} can't make a result from PyMC's draws.")

    def __repr__(self) -> str:
        laws = {f"{p.name}{f'[{p.dim}]' if p.dim else ''} ~ {p.prior}": p.about for p in self.parameters}
        width = max(map(len, laws))
        return "\n".join([self.title, "Priors:", *(f"  {law:<{width}}  {about}" for law, about in laws.items())])
